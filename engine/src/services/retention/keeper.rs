//! The thread `firmlog-keep`: it runs the stored policy on its cadence, seals an old active segment, and
//! stops a fenced log. It sleeps on the live state, so what another process stores takes effect at once.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::pass;
use crate::Result;
use crate::core::commit::Writer;
use crate::core::read::views::Views;
use crate::core::store::live::Word;
use crate::format::policy::StoredPolicy;
use crate::io::thread;
use crate::policy::between;

/// The wait after a failure that could not even be stored.
const RETRY: Duration = Duration::from_secs(1);

/// Without a thread no pass runs, and `status` shows them as overdue.
pub fn start(views: &Arc<Views>, writer: &Arc<Writer>) -> Option<JoinHandle<()>> {
    let (views, writer) = (views.clone(), writer.clone());
    views
        .folder
        .disk
        .allows_threads()
        .then(|| thread::spawn("firmlog-keep", move || keep(&views, &writer)).ok())?
}

/// Does what is due, and says how long nothing else will be.
pub fn step(views: &Views, writer: &Writer) -> Result<Option<Duration>> {
    let (view, now_ns) = (views.view()?, views.folder.disk.now_ns());
    if let Err(fenced) = view.settings().check_not_fenced() {
        views.folder.stop(fenced.clone());
        writer.let_go_if_stopped();
        return Err(fenced);
    }
    writer.set_segment_bytes(view.settings().segment_bytes);
    let pass_ns = view.settings().retention.as_ref().and_then(|stored| stored.next_pass_ns(now_ns));
    let roll_ns = pass::roll_time(&view)?.map(|(_, due_ns)| due_ns);
    let is_due = |stored: &StoredPolicy| {
        let now_ns = views.folder.disk.now_ns();
        stored.next_pass_ns(now_ns).is_some_and(|due_ns| due_ns <= now_ns)
    };
    let done = match (pass_ns, roll_ns) {
        (Some(due_ns), _) if due_ns <= now_ns => pass::apply_if(views, Some(writer), is_due).map(drop),
        (_, Some(due_ns)) if due_ns <= now_ns => pass::roll_if_old(views, Some(writer)),
        _ => return Ok(pass_ns.into_iter().chain(roll_ns).min().map(|due_ns| between(now_ns, due_ns))),
    };
    writer.let_go_if_stopped();
    done.inspect_err(|error| views.folder.note_background_failure(error)).map(|()| Some(Duration::ZERO))
}

fn keep(views: &Views, writer: &Writer) {
    let folder = &views.folder;
    loop {
        let glance = folder.live.glance(&*folder.disk).unwrap_or_default();
        let timeout = step(views, writer).unwrap_or(Some(RETRY));
        if folder.sleep_unchecked(Word::Generation, glance, timeout).is_err() {
            return writer.let_go_if_stopped();
        }
    }
}
