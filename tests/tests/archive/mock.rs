//! An HTTP server on loopback that gives the answers which MinIO cannot be made to give.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::place::Place;

/// A whole HTTP answer. Each of `headers` ends with `\r\n`.
pub fn answer(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// An error as S3 words it.
pub fn s3_error(status: u16, code: &str, details: &str) -> String {
    answer(status, "", &format!("<Error><Code>{code}</Code><Message>No.</Message>{details}</Error>"))
}

/// A bucket whose every answer comes from `respond`, which gets the request's first line.
pub fn bucket(mut respond: impl FnMut(&str) -> String + Send + 'static) -> Place {
    let endpoint = serve(move |line, _, client| client.write_all(respond(line).as_bytes()));
    Place { url: "s3://logs/a".into(), variables: Vec::new() }
        .with("AWS_ENDPOINT_URL", &endpoint)
        .with("AWS_ALLOW_HTTP", "true")
        .with("AWS_ACCESS_KEY_ID", "mock-key")
        .with("AWS_SECRET_ACCESS_KEY", "mock-secret")
}

/// Passes each request on to the server of `place`, unless `intercept` answers it.
pub fn in_front_of(
    place: &Place,
    mut intercept: impl FnMut(&str) -> Option<String> + Send + 'static,
) -> Place {
    let (_, behind) = place.variables.iter().find(|(name, _)| name == "AWS_ENDPOINT_URL").unwrap();
    let behind = behind.strip_prefix("http://").unwrap().to_owned();
    let endpoint = serve(move |line, rest, client| {
        if let Some(answer) = intercept(line) {
            return client.write_all(answer.as_bytes());
        }
        let mut server = TcpStream::connect(&behind)?;
        server.write_all(&[line.as_bytes(), b"connection: close\r\n", rest].concat())?;
        io::copy(&mut server, client).map(drop)
    });
    place.with("AWS_ENDPOINT_URL", &endpoint)
}

/// Gives `handle` the first line and the rest of one request at a time. Returns the server's address.
fn serve(mut handle: impl FnMut(&str, &[u8], &mut TcpStream) -> io::Result<()> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            // A client may hang up at any time.
            read_request(&client).and_then(|(line, rest)| handle(&line, &rest, &mut client)).ok();
        }
    });
    endpoint
}

fn read_request(client: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let (mut reader, mut line, mut headers) = (BufReader::new(client), String::new(), String::new());
    reader.read_line(&mut line)?;
    while !headers.ends_with("\r\n\r\n") {
        if reader.read_line(&mut headers)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let body_bytes = headers.lines().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
    let mut rest = headers.into_bytes();
    reader.take(body_bytes.unwrap_or(0)).read_to_end(&mut rest)?;
    Ok((line, rest))
}
