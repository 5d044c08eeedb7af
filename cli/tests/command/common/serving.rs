//! A running `firmlog serve`, and its HTTP side.

use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal;

use super::{PATIENCE, Running, Scratch};

pub struct Serving {
    pub process: Running,
    pub address: String,
}

impl Serving {
    /// Returns once it is ready. It serves metrics on a free port of the loopback.
    pub fn start(scratch: &Scratch, args: &str) -> Self {
        let process = Running::with_notes(scratch, &format!("serve {args} --metrics 127.0.0.1:0"));
        let mut serving = Self { process, address: String::new() };
        serving.address = serving.logs("serving metrics").rsplit_once("address=").unwrap().1.to_owned();
        serving
    }

    /// The next line of its log that has these words.
    #[track_caller]
    pub fn logs(&self, words: &str) -> String {
        let mut passed = Vec::new();
        while let Some(line) = self.process.line_or_end() {
            if line.contains(words) {
                return line;
            }
            passed.push(line);
        }
        panic!("it has ended without {words:?}, after {passed:#?}")
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// The status and the body of the answer.
    pub fn send(&self, request: &[u8]) -> (u16, String) {
        let (mut stream, mut answer) = (self.connect(), Vec::new());
        // The server may answer and close before it has read everything.
        let _ = (stream.write_all(request), stream.read_to_end(&mut answer));
        let answer = String::from_utf8(answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").expect(&answer);
        (head[9..12].parse().unwrap(), body.to_owned())
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes())
    }

    /// Ends it as systemd would, and checks that it stops cleanly.
    pub fn stop(self) {
        self.process.signal(Signal::SIGTERM);
        let log = self.process.wait().text();
        assert!(log.ends_with("stopped\n"), "{log}");
    }
}
