//! Getting the bookmarks back from the archive.

use crate::format::carried::{self, CarriedBookmark, Pointer};
use crate::format::names;
use crate::services::archive::chain::Chain;
use crate::{Error, Result};

const REMEDY: &str =
    "it has the consumers, so put it back, let the log fold once more, or restore without consumers";
/// Each further attempt takes another fold with new bookmarks, and another prune.
const ATTEMPTS: usize = 8;

pub fn fetch(chain: &Chain, Pointer { sequence, digest, .. }: Pointer) -> Result<Vec<CarriedBookmark>> {
    let name = names::carried_bookmarks(sequence, digest);
    super::download(chain, &name, REMEDY, |bytes| carried::decode_bookmarks(bytes, digest))
}

/// The bookmarks of `pointer`, or newer ones if a prune has just removed those. Also returns their own pointer.
pub fn fetch_or_newer(chain: &Chain, mut pointer: Pointer) -> Result<(Vec<CarriedBookmark>, Pointer)> {
    for _ in 1..ATTEMPTS {
        let error = match fetch(chain, pointer) {
            Err(error @ Error::Corrupt { .. }) => error,
            fetched => return Ok((fetched?, pointer)),
        };
        let last = super::unless_damaged(chain.last_object(chain.list()?.sequences.end))?;
        let newest = last.and_then(|last| last.preamble.carried.bookmarks);
        pointer = newest.filter(|newest| newest.sequence > pointer.sequence).ok_or(error)?;
    }
    Ok((fetch(chain, pointer)?, pointer))
}
