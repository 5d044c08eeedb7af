//! What a compiler says about the headers, and about C++ that would keep a pointer to freed memory.

use std::fs;

use firmlog_tests::scratch;

use crate::prefix::{Prefix, STRICT, run};

const FUSSY: &str = "-Wshadow -Wconversion -Wsign-conversion -Wcast-qual -Wcast-align -Wundef -Wredundant-decls \
                     -Wmissing-declarations -Wformat=2 -Wdouble-promotion";
const FUSSY_C: &str = "-Wstrict-prototypes -Wold-style-definition -Wwrite-strings";
const FUSSY_CPP: &str =
    "-Wold-style-cast -Wzero-as-null-pointer-constant -Wnon-virtual-dtor -Woverloaded-virtual -Wextra-semi";

/// Checks `text` with `compiler`, which must accept it, and returns its warnings.
fn warnings(prefix: &Prefix, compiler: &str, text: &str) -> String {
    let folder = scratch();
    fs::write(folder.path().join("source"), text).unwrap();
    let line = format!("{compiler} -fsyntax-only $(pkg-config --cflags firmlog) source 2>&1");
    run(prefix.command("sh").current_dir(&folder).args(["-c", &line]))
}

#[test]
fn both_headers_compile_without_a_warning_under_strict_flags() {
    let Some(prefix) = Prefix::or_skip() else { return };
    for standard in ["c99", "c2x"] {
        let compiler = format!("cc -x c -std={standard} {STRICT} {FUSSY} {FUSSY_C}");
        assert_eq!(warnings(&prefix, &compiler, "#include <firmlog.h>\n"), "");
    }
    // The call makes the compiler look into the templates too.
    let text = r#"
        #include <firmlog.hpp>
        int main() {
            auto log = firm::log::open("payments").value();
            firm::batch records(std::vector<std::string>{"a"});
            auto reader = log.read_with(firm::selection().last(1).key("k")).value();
            auto [position, data, arrival_ns, timestamp_ns] = reader.next()->value();
            if (position == log.append_with(data, firm::with_id("i"))->position) return arrival_ns == timestamp_ns;
            return log.wait(*log.submit_batch(records), std::chrono::system_clock::now()) ? 0 : 1;
        }
    "#;
    for standard in ["c++17", "c++20 -fno-exceptions"] {
        let compiler = format!("c++ -x c++ -std={standard} {STRICT} {FUSSY} {FUSSY_CPP}");
        assert_eq!(warnings(&prefix, &compiler, text), "");
    }
}

#[test]
fn borrowing_from_a_temporary_reader_or_claim_compiles_with_a_warning() {
    const DANGLING: &[&str] = &[
        "auto a = log.read(0).value().next()->value();",
        "auto a = log.read(0)->next()->value();",
        "auto a = (*log.read(0)).next(1ms)->value().data;",
        "auto a = log.read(0).value().follow().next()->value();",
        "firm::record a = consumer.read()->next()->value();",
        "auto a = log.read(0).value().next_batch(records, 4);",
        "auto a = log.read(0)->next_batch(records, 4);",
        "auto a = *log.read(0).value().begin();",
        "auto a = *log.read(0)->begin();",
        "auto a = *log.read(0).value().fd();",
        "auto a = *log.read(0)->fd();",
        "auto a = group.claim(\"w\").value()[0];",
        "auto a = *group.claim(\"w\").value().begin();",
        "auto a = *group.claim(\"w\")->begin();",
    ];
    const SOUND: &[&str] = &[
        "auto a = log.read(0).value(); a.next(); a.next({}); a.next_batch(records, 4); a.begin(); a.fd();",
        "auto a = log.read(0); a->next(); a.value().next(); (*a).next(); a->follow(); a->fd();",
        "for (const auto &a : log.read(0).value().follow(1ms)) a.value();",
        "for (const auto &a : group.claim(\"w\").value()) records[0] = a.record;",
        "const auto a = group.claim(\"w\"); records[0] = a.value()[0].record; a->begin();",
        "auto a = *log.read(0)->position() + group.claim(\"w\")->size() + group.claim(\"w\")->empty();",
    ];
    let Some(prefix) = Prefix::or_skip() else { return };
    let mut text = String::from(
        "#include <firmlog.hpp>\nusing namespace std::chrono_literals;\n\
         void use(firm::log &log, firm::consumer &consumer, firm::group &group, firmlog_record *records) {\n",
    );
    let first_line = text.lines().count() + 1;
    text.extend([DANGLING, SOUND].concat().iter().map(|statement| format!("{{ {statement} }}\n")));
    let said = warnings(&prefix, "c++ -x c++ -std=c++17", &(text + "}\n"));
    let is_warned = |line: usize| {
        said.lines().any(|words| words.starts_with(&format!("source:{line}:")) && words.contains("temporary"))
    };
    let statements = DANGLING.iter().chain(SOUND).zip(first_line..);
    let warned: Vec<_> =
        statements.filter(|&(_, line)| is_warned(line)).map(|(&statement, _)| statement).collect();
    assert_eq!(warned, DANGLING, "{said}");
}
