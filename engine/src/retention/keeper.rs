//! The writer's second thread: it runs the stored policy on its cadence, seals an old head, and
//! stops a fenced log. It sleeps on the board, so what another process stores takes effect at once.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::pass;
use crate::Result;
use crate::format::policy::StoredPolicy;
use crate::policy::between;
use crate::read::catalog::Catalog;
use crate::store::board::Word;
use crate::sys::thread;
use crate::write::Writer;

/// The wait after a failure that could not even be stored.
const RETRY: Duration = Duration::from_secs(1);

/// Without a thread no pass runs, and `status` shows them as overdue.
pub fn start(catalog: &Arc<Catalog>, writer: &Arc<Writer>) -> Option<JoinHandle<()>> {
    let (catalog, writer) = (catalog.clone(), writer.clone());
    catalog
        .folder
        .disk
        .allows_threads()
        .then(|| thread::spawn("firmlog-keep", move || keep(&catalog, &writer)).ok())?
}

/// Does what is due, and says how long nothing else will be.
pub fn step(catalog: &Catalog, writer: &Writer) -> Result<Option<Duration>> {
    let (view, now_ns) = (catalog.view()?, catalog.folder.disk.now_ns());
    if let Err(fenced) = view.control().check_not_fenced() {
        catalog.folder.stop(fenced.clone());
        writer.let_go_if_stopped();
        return Err(fenced);
    }
    let pass_ns = view.control().retention.as_ref().and_then(|stored| stored.next_pass_ns(now_ns));
    let roll_ns = pass::roll_time(catalog, &view)?.map(|(_, due_ns)| due_ns);
    let is_due = |stored: &StoredPolicy| {
        let now_ns = catalog.folder.disk.now_ns();
        stored.next_pass_ns(now_ns).is_some_and(|due_ns| due_ns <= now_ns)
    };
    let done = match (pass_ns, roll_ns) {
        (Some(due_ns), _) if due_ns <= now_ns => pass::apply_if(catalog, Some(writer), is_due).map(drop),
        (_, Some(due_ns)) if due_ns <= now_ns => pass::roll_if_old(catalog, Some(writer)),
        _ => return Ok(pass_ns.into_iter().chain(roll_ns).min().map(|due_ns| between(now_ns, due_ns))),
    };
    writer.let_go_if_stopped();
    done.map(|()| Some(Duration::ZERO))
}

fn keep(catalog: &Catalog, writer: &Writer) {
    let folder = &catalog.folder;
    loop {
        let glance = folder.board.glance(&*folder.disk).unwrap_or_default();
        let timeout = step(catalog, writer).unwrap_or(Some(RETRY));
        if folder.sleep_unchecked(Word::Generation, glance, timeout).is_err() {
            return writer.let_go_if_stopped();
        }
    }
}
