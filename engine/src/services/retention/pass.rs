//! The stored policy: setting it, applying it, and closing an active segment that has grown old.

use super::{eligible, trim};
use crate::core::commit::Writer;
use crate::core::read::view::View;
use crate::core::read::views::Views;
use crate::core::recovery;
use crate::core::store::control::Update;
use crate::format::commit::Identity;
use crate::format::policy::StoredPolicy;
use crate::policy::nanoseconds;
use crate::{Error, Result, Retention, TrimReport};

pub fn set_policy(views: &Views, policy: Option<Retention>) -> Result<()> {
    policy.iter().try_for_each(Retention::check)?;
    let mut update = Update::of_settings(&views.folder)?;
    let stored = &mut update.settings.retention;
    // A service that declares its policy at every start must not put the next pass off each time.
    if stored.as_ref().map(|stored| (stored.policy, stored.paused)) == policy.map(|policy| (policy, false)) {
        return Ok(());
    }
    let set_ns = views.folder.disk.now_ns();
    *stored = policy.map(|policy| StoredPolicy::new(policy, set_ns));
    update.store()
}

/// Runs one pass, and stores how it went.
pub fn apply(views: &Views, writer: Option<&Writer>, dry_run: bool) -> Result<TrimReport> {
    if !dry_run && views.view()?.settings().retention.as_ref().is_some_and(|stored| stored.paused) {
        let complaint = "the retention has been paused since the log was restored; set it again to resume it";
        return Err(Error::InvalidArgument(complaint.to_owned()));
    }
    let report = if dry_run { rehearse(views, writer) } else { apply_if(views, writer, |_| true) };
    report?.ok_or_else(|| {
        Error::InvalidArgument("the log has no retention policy to apply; set one first".to_owned())
    })
}

/// Seals the active segment if it is old, and runs a pass if one is due.
pub fn apply_if_due(views: &Views, writer: Option<&Writer>) -> Result<Option<TrimReport>> {
    let is_due = |stored: &StoredPolicy| {
        let now_ns = views.folder.disk.now_ns();
        stored.next_pass_ns(now_ns).is_some_and(|due_ns| due_ns <= now_ns)
    };
    match views.view()?.settings().retention.as_ref().is_some_and(is_due) {
        true => apply_if(views, writer, is_due),
        false => roll_if_old(views, writer).map(|()| None),
    }
}

/// `None` unless there is a policy that `is_due`. That is judged under the lock, since another
/// process may replace the policy at any time.
fn apply_if(
    views: &Views,
    writer: Option<&Writer>,
    is_due: impl Fn(&StoredPolicy) -> bool,
) -> Result<Option<TrimReport>> {
    let rolled = roll_if_old(views, writer);
    // A writer that is closing is no failure to put on record.
    if let Err(Error::Closed) = rolled {
        return Err(Error::Closed);
    }
    let (mut trimming, mut view) = trim::begin(views, writer)?;
    let Some(stored) = trimming.update.settings.retention.as_mut().filter(|stored| is_due(stored)) else {
        return Ok(None);
    };
    stored.last_pass_ns = Some(views.folder.disk.now_ns());
    // This pass may remove the evidence. Damage to the newest record is no reason to stop it.
    if let Ok(Some(expires)) = eligible::expires_on_arrival(&view, &stored.policy) {
        stored.expired_on_arrival = expires;
    }
    let planned = rolled.and_then(|()| trim::plan(views, &mut view, 0, &stored.policy, false));
    stored.last_error = planned.as_ref().err().map(ToString::to_string).unwrap_or_default();
    match planned {
        Ok(cut) => trim::carry_out(views, trimming, &view, cut)
            .map(Some)
            .inspect_err(|error| note_failure(views, error)),
        Err(error) => trimming.update.store().and(Err(error)),
    }
}

fn rehearse(views: &Views, writer: Option<&Writer>) -> Result<Option<TrimReport>> {
    let (trimming, mut view) = trim::begin(views, writer)?;
    let Some(stored) = &trimming.update.settings.retention else { return Ok(None) };
    let seals_active = roll_time(&view)?.is_some_and(|(_, due_ns)| due_ns <= views.folder.disk.now_ns());
    Ok(Some(trim::plan(views, &mut view, 0, &stored.policy, seals_active)?.report))
}

/// The active segment, and when its first record is old enough for it to be sealed. A repair wants that at once.
pub fn roll_time(view: &View) -> Result<Option<(Identity, i64)>> {
    let settings = view.settings();
    if let Some(active) = view.active.filter(|active| settings.seal_wanted == Some(active.segment.salt)) {
        return Ok(Some((active.segment, 0)));
    }
    let Some((active, age)) = view.active.zip(settings.roll_age()) else { return Ok(None) };
    let first = active.segment.start.position;
    let first_ns = match view.point_at(first) {
        // Its first record is on the way.
        _ if view.durable_end == first => view.folder.disk.now_ns(),
        Err(Error::Corrupt { .. }) => active.segment.start.arrival_ns,
        point => point?.arrival_ns,
    };
    // An arrival in the future says nothing about the age. The file's own age does.
    let first_ns = match first_ns > view.folder.disk.now_ns() {
        true => {
            view.open_unsealed(active)?.map_or(Ok(None), |file| file.metadata().map(|file| file.born_ns))?
        }
        false => None,
    }
    .map_or(first_ns, |born_ns| born_ns.min(first_ns));
    Ok(Some((active.segment, first_ns.saturating_add(nanoseconds(age)))))
}

/// Seals an old active segment, so that a quiet log expires too. A writer elsewhere does that for itself.
pub fn roll_if_old(views: &Views, writer: Option<&Writer>) -> Result<()> {
    let due = roll_time(&*views.view()?)?.filter(|&(_, due_ns)| due_ns <= views.folder.disk.now_ns());
    let Some((segment, _)) = due else { return Ok(()) };
    if let Some(writer) = writer {
        return writer.seal(segment);
    }
    recovery::seal_closed(&views.folder, |found| found.entry.segment == segment)
}

/// For a failure after the pass was stored as a success. If this fails too, the first error is the one to report.
fn note_failure(views: &Views, error: &Error) {
    if let Ok(mut update) = Update::of_settings(&views.folder)
        && let Some(stored) = &mut update.settings.retention
    {
        stored.last_error = error.to_string();
        let _ = update.store();
    }
}
