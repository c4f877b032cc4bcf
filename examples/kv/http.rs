//! The HTTP side, which is plain hyper on tokio.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use fiberize::actor::{AskError, Pool};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;

use crate::shard::Message;

/// How long a request may take, a shard's restart included.
const PATIENCE: Duration = Duration::from_secs(5);
const LARGEST_VALUE: usize = 1 << 20;

/// Serves until `stop`, and then finishes the requests that have begun.
pub async fn serve(listener: TcpListener, shards: Pool<Message>, stop: impl Future) {
    let connections = GracefulShutdown::new();
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = &mut stop => break,
        };
        match accepted {
            Ok((socket, _)) => {
                let shards = shards.clone();
                let service = service_fn(move |request| respond(request, shards.clone()));
                let connection =
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service);
                tokio::spawn(connections.watch(connection));
            }
            Err(error) => {
                // The usual cause is a lack of file descriptors, which a retry at once would meet again.
                eprintln!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(2 * PATIENCE, connections.shutdown()).await.is_err() {
        eprintln!("some clients have not finished their requests, and are cut off");
    }
}

async fn respond(request: Request<Incoming>, shards: Pool<Message>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, body) = answer(request, &shards).await.unwrap_or_else(|error| {
        let status =
            if error == AskError::Timeout { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, format!("{error}\n").into())
    });
    let response = Response::builder()
        .status(status)
        // A value is whatever a client sent, and no browser may take it for a page.
        .header("content-type", "text/plain; charset=utf-8")
        .header("x-content-type-options", "nosniff");
    Ok(response.body(Full::new(body)).expect("the headers are valid"))
}

async fn answer(request: Request<Incoming>, shards: &Pool<Message>) -> Result<(StatusCode, Bytes), AskError> {
    let key = request.uri().path().trim_start_matches('/').to_owned();
    let shard = shards.for_key(&key);
    let missing = (StatusCode::NOT_FOUND, "no such key\n".into());
    let done = (StatusCode::NO_CONTENT, Bytes::new());
    Ok(match *request.method() {
        Method::GET => {
            let value = shard.ask_timeout(|reply| Message::Get(key, reply), PATIENCE).await?;
            value.map_or(missing, |value| (StatusCode::OK, value))
        }
        Method::DELETE => {
            let earlier = shard.ask_timeout(|reply| Message::Set(key, None, reply), PATIENCE).await?;
            earlier.map_or(missing, |_| done)
        }
        Method::PUT => match Limited::new(request.into_body(), LARGEST_VALUE).collect().await {
            Ok(body) => {
                shard.ask_timeout(|reply| Message::Set(key, Some(body.to_bytes()), reply), PATIENCE).await?;
                done
            }
            Err(error) if error.is::<LengthLimitError>() => {
                (StatusCode::PAYLOAD_TOO_LARGE, "a value has at most 1 MiB\n".into())
            }
            Err(error) => (StatusCode::BAD_REQUEST, format!("{error}\n").into()),
        },
        _ => (StatusCode::METHOD_NOT_ALLOWED, "use GET, PUT or DELETE\n".into()),
    })
}
