//! The layer under `object_store` that every request passes, with the rules that hold for all of them.

use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use reqwest::StatusCode;

use super::failures::{Explained, other_region};
use super::gate::Gate;
use crate::host;

/// The pauses before a request that met a conflict is sent again.
const CONFLICT_PAUSES_MS: [u64; 7] = [20, 40, 80, 160, 320, 640, 1000];

#[derive(Debug)]
pub struct Connector {
    /// Whether the endpoint starts with `http://`.
    pub is_unencrypted: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connect = |options: &ClientOptions| ReqwestConnector::default().connect(options);
        let client = match connect(options) {
            // reqwest refuses to start on a machine without CA certificates, even if it will need none.
            // Where there are some they stay in use, for a proxy or a credential service that has TLS.
            Err(_) if self.is_unencrypted => connect(&options.clone().with_no_system_certificates(true)),
            client => client,
        };
        Ok(HttpClient::new(Service(client?)))
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(gate) = request.extensions().get::<Gate>().cloned() {
            gate.pass().await.map_err(|error| give_up(error.to_string()))?;
        }
        let mut pauses_ms = CONFLICT_PAUSES_MS.into_iter();
        loop {
            host::occupy_closed_streams().map_err(|error| give_up(error.to_string()))?;
            let response = self.0.execute(request.clone()).await?;
            match response.status() {
                // S3 answers 409 when another request for the same name got in the way. That one may
                // have failed too, so the answer does not say whether the object exists.
                StatusCode::CONFLICT => {
                    let Some(pause_ms) = pauses_ms.next() else {
                        return Err(give_up(
                            "the server keeps answering 409, a conflict with another request; try again"
                                .into(),
                        ));
                    };
                    tokio::time::sleep(Duration::from_millis(pause_ms)).await;
                }
                // `object_store` would drop the header that names the region.
                StatusCode::MOVED_PERMANENTLY => {
                    let region = response.headers().get("x-amz-bucket-region");
                    return Err(give_up(other_region(region.and_then(|region| region.to_str().ok()))));
                }
                _ => return Ok(response),
            }
        }
    }
}

/// `object_store` does not retry an error of this kind.
fn give_up(message: String) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, Explained(message))
}
