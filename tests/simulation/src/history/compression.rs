//! Compression. The model does not change with it: every record has to stay exactly as it was.

use firmlog::{Compression, Error, Log, Mode};

use super::world::World;

impl World {
    pub fn choose_compression(&mut self) -> Compression {
        let compression = if self.rng.u8(..5) == 0 { Compression::None } else { Compression::Zstd };
        self.note(format!("compression {compression}"));
        compression
    }

    pub fn compress(&mut self) {
        let Some(handle) = self.any_handle(|handle| handle.mode != Mode::Read) else { return };
        match self.call_on(&handle, 24, Log::compress) {
            Some(Ok(segments)) => self.counts.compressions += segments,
            Some(Err(Error::NoSpace { .. })) => assert!(self.has_been_full, "the disk had room to compress"),
            Some(Err(Error::InvalidArgument(complaint))) => return assert!(complaint.contains("is off")),
            Some(Err(Error::Stopped { .. })) | None => return,
            Some(Err(error)) => panic!("compressing failed: {error}"),
        }
        let names = self.machine.file_names();
        let is_leftover = |name: &String| name == "firmlog.compressing" || name == "firmlog.replaced";
        assert!(!names.iter().any(is_leftover), "compressing has left a file behind: {names:?}");
        self.read_through(&handle);
    }
}
