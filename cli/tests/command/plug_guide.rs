//! The examples of the guide to qualifying a drive run, and it knows every option.

use std::env;
use std::path::Path;

use crate::common::{FIRMLOG, Scratch, run};

const GUIDE: &str = include_str!("../../../docs/plug.md");

/// `sh` blocks print their lines that start with `# `. `console` blocks need a second machine.
#[test]
fn the_examples_print_what_the_guide_says() {
    let scratch = Scratch::new();
    let path = format!("{}:{}", Path::new(FIRMLOG).parent().unwrap().display(), env::var("PATH").unwrap());
    let examples: Vec<_> =
        GUIDE.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let printed =
            run(scratch.program("bash").args(["-eo", "pipefail", "-c", example]).env("PATH", &path), "");
        let expected: Vec<_> = example.lines().filter_map(|line| line.strip_prefix("# ")).collect();
        assert_eq!(printed.ends(0, &[]).lines().collect::<Vec<_>>(), expected, "{example}");
    }
}

#[test]
fn every_option_is_in_the_guide() {
    for subcommand in ["doctor", "plug write", "plug verify", "plug run"] {
        let help = Scratch::new().run(&format!("{subcommand} -h")).text();
        let words = help.split(|c: char| !c.is_alphanumeric() && c != '-');
        for option in words.filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(GUIDE.contains(&format!("`{option}")), "{subcommand} {option}");
        }
    }
}
