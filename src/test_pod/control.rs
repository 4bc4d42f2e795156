//! Taking the command line's orders, and passing on those for a pod whose kubelet it cannot reach.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nodenet_client::connectivity::wire::{self, Answer, Errand, Message, Probe, Surroundings};
use nodenet_io::listen;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::measure::measure;
use crate::sources::resolv_conf;

/// A relay has one for each node that it serves.
const MOST_CONNECTIONS: usize = 128;
/// For a message to arrive whole, and for a relay's connection to open after a lost SYN.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct Control {
    digest: String,
    errands: RefCell<BTreeMap<u64, watch::Receiver<Rc<Answer>>>>,
}

impl Control {
    pub fn new(digest: &str) -> Self {
        Self { digest: digest.into(), errands: RefCell::default() }
    }

    pub async fn serve(self: Rc<Self>, listener: TcpListener) {
        let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        while let Ok(place) = room.clone().acquire_owned().await {
            let ((stream, _), control) = (listen::accept(&listener).await, self.clone());
            spawn_local(async move {
                control.converse(stream).await;
                drop(place);
            });
        }
    }

    async fn converse(&self, mut stream: TcpStream) {
        let answer = match timeout(PATIENCE, wire::read::<Message>(&mut stream)).await {
            Ok(Ok(message)) if wire::digest(&message.key) == self.digest => self.answer(message).await,
            Ok(Ok(_)) => Rc::new(Answer::Undelivered("the pod belongs to another run".into())),
            Ok(Err(why)) => Rc::new(Answer::Undelivered(why)),
            Err(_) => return,
        };
        // The command line asks again if this is lost.
        let _ = timeout(PATIENCE, wire::write(&mut stream, &*answer)).await;
    }

    async fn answer(&self, mut message: Message) -> Rc<Answer> {
        if let Some(address) = message.onward.take() {
            return Rc::new(pass_on(address, &message).await.unwrap_or_else(Answer::Undelivered));
        }
        let Errand::Measure(probes) = message.errand else { return Rc::new(Answer::Described(surroundings())) };
        let mut progress = self.errands.borrow_mut().entry(message.id).or_insert_with(|| start(probes)).clone();
        let _ = timeout(message.wait, progress.wait_for(|answer| !matches!(**answer, Answer::Pending))).await;
        progress.borrow().clone()
    }
}

fn start(probes: Vec<Probe>) -> watch::Receiver<Rc<Answer>> {
    let (done, progress) = watch::channel(Rc::new(Answer::Pending));
    spawn_local(async move {
        done.send_replace(Rc::new(Answer::Measured(join_all(probes.iter().map(measure)).await)));
    });
    progress
}

async fn pass_on(address: SocketAddr, message: &Message) -> Result<Answer, String> {
    let exchange =
        async { message.exchange(TcpStream::connect(address).await.map_err(|error| error.to_string())?).await };
    timeout(PATIENCE + message.wait, exchange).await.map_err(|_| format!("{address} does not answer another pod"))?
}

fn surroundings() -> Surroundings {
    let resolver = std::fs::read("/etc/resolv.conf").map_err(|error| error.to_string());
    let resolver = resolver.and_then(|bytes| resolv_conf::parse(&bytes));
    let variable = |name| std::env::var(name).unwrap_or_default();
    let api = variable("KUBERNETES_SERVICE_HOST").parse().ok().zip(variable("KUBERNETES_SERVICE_PORT").parse().ok());
    Surroundings {
        resolver: resolver.map_err(|why| format!("the pod cannot read its resolv.conf: {why}")),
        api: api.map(|(address, port)| SocketAddr::new(address, port)),
    }
}
