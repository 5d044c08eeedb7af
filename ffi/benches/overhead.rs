//! What the C interface costs: `make bench-c`. Each workload runs in fresh processes, through
//! `libfirmlog.so` and through Rust in turn, and the result is the median of the pairs' ratios.
//! Then `get.c` times point reads from the cache.

use std::env;
use std::error::Error;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use firmlog::{Batch, Log};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "run this with `make bench-c [ARGS='--rounds N --max-records N']`";
const BATCH_RECORDS: usize = 1000;
/// What is done, to how many records, of how many bytes.
const WORKLOADS: [(&str, usize, usize); 6] = [
    ("append", 3000, 100),
    ("append_batch", 1_000_000, 100),
    ("submit", 1_000_000, 100),
    ("replay", 3_000_000, 100),
    ("replay_batch", 3_000_000, 100),
    ("replay", 100_000, 4096),
];

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [kind, dir, count, len] if !dir.starts_with("--") => {
            println!("{}", work(kind, Path::new(dir), count.parse()?, len.parse()?)?);
            Ok(())
        }
        [prefix, ref options @ ..] => {
            let (mut rounds, mut max_records) = (11, u32::MAX);
            for option in options.chunks(2) {
                match option {
                    ["--rounds", count] => rounds = count.parse::<NonZeroUsize>()?.get(),
                    ["--max-records", count] => max_records = count.parse::<NonZeroU32>()?.get(),
                    _ => return Err(USAGE.into()),
                }
            }
            compare(Path::new(prefix), rounds, (max_records as usize).next_multiple_of(BATCH_RECORDS))
        }
        [] => Err(USAGE.into()),
    }
}

/// The Rust half of `worker.c`. Returns the seconds that it took.
fn work(kind: &str, dir: &Path, count: usize, len: usize) -> Result<f64> {
    let data = vec![1; len];
    let batch = vec![&data[..]; BATCH_RECORDS];
    let log = Log::open(dir)?;
    let started = Instant::now();
    match kind {
        "append" => (0..count).try_for_each(|_| log.append(&data).map(drop))?,
        "append_batch" => {
            (0..count / BATCH_RECORDS).try_for_each(|_| log.append_batch(Batch::new(&batch)).map(drop))?
        }
        "submit" => (0..count).try_for_each(|_| log.submit(&data).map(drop)).and_then(|()| log.sync())?,
        // Rust has no batched read, and needs none.
        _ => {
            let (mut reader, mut sum) = (log.read(Some(0))?, 0);
            while let Some(record) = reader.next_record()? {
                sum += record.data.len() + usize::from(record.data[0]);
            }
            assert_eq!(sum, count * (len + 1));
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    log.close()?;
    Ok(seconds)
}

fn compare(prefix: &Path, rounds: usize, max_records: usize) -> Result<()> {
    let workers = [build(prefix, "worker")?, env::current_exe()?];
    // `/tmp` is often in memory.
    let parent = env::var_os("FIRMLOG_TEST_DIR").unwrap_or("/var/tmp".into());
    println!("| Work | Record | C, records/s | Rust, records/s | C / Rust | Range of {rounds} pairs |");
    println!("|---|---|---|---|---|---|");
    for (kind, count, len) in WORKLOADS {
        let count = count.min(max_records);
        let (filled, replays) = (tempfile::tempdir_in(&parent)?, kind.starts_with("replay"));
        if replays {
            work("append_batch", filled.path(), count, len)?;
        }
        let mut rates = [Vec::new(), Vec::new()];
        for round in 0..rounds {
            // Taking turns to go first cancels what one run leaves to the next.
            for side in [round % 2, 1 - round % 2] {
                let empty = tempfile::tempdir_in(&parent)?;
                let mut worker = Command::new(&workers[side]);
                worker.arg(kind).arg(if replays { &filled } else { &empty }.path());
                // Cargo's search path may hold another build of the library.
                worker.args([count.to_string(), len.to_string()]).env("LD_LIBRARY_PATH", prefix.join("lib"));
                rates[side].push(count as f64 / run(&mut worker)?.trim().parse::<f64>()?);
            }
        }
        let ratios = rates[0].iter().zip(&rates[1]).map(|(c, rust)| c / rust).collect();
        let ([_, c, _], [_, rust, _]) = (spread(rates[0].clone()), spread(rates[1].clone()));
        let [low, ratio, high] = spread(ratios);
        println!("| {kind} | {len} B | {c:.0} | {rust:.0} | {ratio:.2} | {low:.2} to {high:.2} |");
    }
    let (folder, mut get) = (tempfile::tempdir_in(&parent)?, Command::new(build(prefix, "get")?));
    get.arg(folder.path()).arg(rounds.to_string()).env("LD_LIBRARY_PATH", prefix.join("lib"));
    print!("\n{}", run(&mut get)?);
    Ok(())
}

/// Compiles one of the C files beside this one.
fn build(prefix: &Path, name: &str) -> Result<PathBuf> {
    let program = prefix.join(name);
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", &format!("{}/benches/{name}.c", env!("CARGO_MANIFEST_DIR")), "-o"]).arg(&program);
    run(compiler.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib")).arg("-lfirmlog"))?;
    Ok(program)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// The least, the median and the greatest.
fn spread(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}
