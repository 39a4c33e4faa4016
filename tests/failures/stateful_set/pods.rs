//! Real nodes, named as a StatefulSet's pods are, with a stand-in for the API server.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;
use testkit::{Authority, Cluster, Machine, Network, Port, Scratch, Signal, wait_for, wait_until};

use crate::support::BINARY;

/// What the API server says of the StatefulSet.
#[derive(Clone, Copy)]
pub enum Answer {
    Replicas(usize),
    Forbidden,
    NotFound,
}

pub struct Pods {
    cluster: Cluster,
    answer: Arc<Mutex<Answer>>,
    _ports: [Port; 2],
    files: Scratch,
}

impl Pods {
    /// Lays out five pods, and starts none.
    pub fn new(answer: Answer) -> Self {
        let ([api, shared], files) = ([(); 2].map(|()| Port::reserve()), Scratch::new("pods"));
        let answer = Arc::new(Mutex::new(answer));
        let authorities = start_api_server(&api, answer.clone());
        for (name, text) in [("ca.crt", &*authorities), ("token", "t0ken"), ("namespace", "shop")] {
            fs::write(files.join(name), text).unwrap();
        }

        let mut cluster = Cluster::new(BINARY, 5);
        for (ordinal, node) in cluster.nodes.iter_mut().enumerate() {
            let (host, ip) = (format!("mq-{ordinal}.test"), Network::source_of(ordinal));
            fs::write(files.join(&host), ip.to_string()).unwrap();
            Machine::attach(node, Ipv4Addr::LOCALHOST);
            node.move_to((ip, shared.number()).into());
            node.advertise = format!("{host}:{}", shared.number());
            node.peers.clear();
            node.flags = vec![
                "--stateful-set=mq".into(),
                "--request-timeout=60s".into(),
                format!("--service-account-dir={}", files.path().display()),
            ];
            node.environment.extend([
                ("FAULTS_HOSTS".into(), files.path().display().to_string()),
                ("KUBERNETES_SERVICE_HOST".into(), "127.0.0.1".into()),
                ("KUBERNETES_SERVICE_PORT".into(), api.number().to_string()),
            ]);
        }
        Self { cluster, answer, _ports: [api, shared], files }
    }

    pub fn start(replicas: usize) -> Self {
        let mut pods = Self::new(Answer::Replicas(replicas));
        pods.run(replicas);
        pods
    }

    pub fn answer(&self, answer: Answer) {
        *self.answer.lock().unwrap() = answer;
    }

    /// Makes the name of one pod lead to the address of another.
    pub fn point_name(&self, of: usize, at: usize) {
        let address = Network::source_of(at).to_string();
        fs::write(self.files.join(format!("mq-{of}.test")), address).unwrap();
    }

    /// Sets the number of replicas, starts those that are missing, and waits until all are voters.
    #[track_caller]
    pub fn run(&mut self, replicas: usize) {
        self.answer(Answer::Replicas(replicas));
        let stopped = self.nodes[..replicas].iter_mut().filter(|node| !node.is_started());
        stopped.for_each(|node| node.spawn());
        wait_until("every pod is a voter, and nothing else is", || {
            self.nodes[..replicas].iter().all(|node| {
                node.raft_info().is_some_and(|info| {
                    info["raft_voters"] == replicas.to_string()
                        && info["raft_role"] != "learner"
                        && info["raft_ready"] == "1"
                })
            })
        });
    }

    /// Tells these pods to stop, all at once, and waits until they have.
    #[track_caller]
    pub fn stop(&mut self, ordinals: Range<usize>) {
        ordinals.clone().for_each(|pod| self.nodes[pod].process().signal(Signal::TERM));
        ordinals.for_each(|pod| self.wait_for_exit(pod));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self, pod: usize) {
        let node = &mut self.nodes[pod];
        assert!(wait_for("the pod stops", || node.reap()).success(), "{}", node.log());
    }

    #[track_caller]
    pub fn wait_for_log(&self, pod: usize, text: &str) {
        wait_until(&format!("the pod logs {text:?}"), || self.nodes[pod].log().contains(text));
    }
}

/// Returns the authority that vouches for it.
fn start_api_server(port: &Port, answer: Arc<Mutex<Answer>>) -> String {
    let identity = Authority::new("kubernetes").issue("127.0.0.1");
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let config = tls::server_builder()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let (config, listener) =
        (Arc::new(config.unwrap()), TcpListener::bind(port.address()).unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            respond(stream, config.clone(), &answer).ok();
        }
    });
    identity.authorities
}

fn respond(stream: TcpStream, config: Arc<ServerConfig>, answer: &Mutex<Answer>) -> io::Result<()> {
    let mut stream = StreamOwned::new(ServerConnection::new(config).unwrap(), stream);
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let has = |wanted: &str| head.iter().any(|line| line == wanted);
    let (status, body) = match *answer.lock().unwrap() {
        _ if !has("authorization: Bearer t0ken") => (401, json!({})),
        _ if !has("GET /apis/apps/v1/namespaces/shop/statefulsets/mq HTTP/1.1") => (400, json!({})),
        Answer::Replicas(count) => (200, json!({"metadata": {}, "spec": {"replicas": count}})),
        Answer::Forbidden => (403, json!({})),
        Answer::NotFound => (404, json!({})),
    };
    let body = body.to_string();
    let reply = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(reply.as_bytes())?;
    stream.flush()
}

impl Deref for Pods {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Pods {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}
