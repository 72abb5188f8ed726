//! A real Kubernetes control plane on loopback. With no kubelet, a pod is ready only when a test says so.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;
use tempfile::TempDir;

use crate::running::eventually;
use crate::support::*;

/// One namespace of a control plane, which runs until its last `Cluster` is dropped.
pub struct Cluster {
    pub control_plane: Arc<ControlPlane>,
    pub namespace: String,
}

pub struct ControlPlane {
    processes: Mutex<Vec<Child>>,
    folder: TempDir,
    port: u16,
}

impl Cluster {
    pub fn start() -> Cluster {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [client, peer, port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let folder = folder_with(&[("tokens.csv", "test-only,admin,1,system:masters\n")]);
        let cluster = Cluster {
            control_plane: Arc::new(ControlPlane {
                processes: Mutex::default(),
                folder,
                port,
            }),
            namespace: "shop".to_owned(),
        };
        outcome_of(&mut cluster.command("openssl genrsa -out sa.key 2048")).unwrap();
        let (client, peer) = (
            format!("http://127.0.0.1:{client}"),
            format!("http://127.0.0.1:{peer}"),
        );
        cluster.spawn(&format!(
            "etcd --data-dir etcd --listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        ));
        cluster.spawn(&format!(
            "kube-apiserver --etcd-servers={client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=https://127.0.0.1:{port} \
             --service-account-key-file=sa.key --service-account-signing-key-file=sa.key"
        ));
        cluster.kubeconfig("admin", "test-only");
        eventually("the API server is ready", || {
            cluster.try_kubectl("get --raw /readyz", "").is_ok()
        });
        cluster.spawn(
            "kube-controller-manager --kubeconfig=admin --secure-port=0 --leader-elect=false \
             --controllers=deployment,replicaset,statefulset,serviceaccount,garbagecollector,namespace",
        );
        cluster
    }

    fn folder(&self) -> &Path {
        self.control_plane.folder.path()
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.folder());
        command
    }

    fn spawn(&self, line: &str) {
        let spawned = self
            .command(line)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let process =
            spawned.unwrap_or_else(|cause| panic!("{line}: {cause}. scripts/test installs it"));
        self.control_plane.processes.lock().unwrap().push(process);
    }

    pub fn kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let (path, port) = (self.folder().join(name), self.control_plane.port);
        let settings = format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: test\ncontexts: [{{name: test, context: {{cluster: test, user: test}}}}]\n\
             clusters: [{{name: test, cluster: {{server: 'https://127.0.0.1:{port}', certificate-authority: certs/apiserver.crt}}}}]\n\
             users: [{{name: test, user: {{token: '{token}'}}}}]\n"
        );
        std::fs::write(&path, settings).unwrap();
        path
    }

    /// Starts an HTTP proxy whose every tunnel leads to the API server. Returns its URL, and the requests that it gets.
    pub fn start_proxy(&self) -> (String, Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (arrived, requests) = mpsc::channel();
        let port = self.control_plane.port;
        thread::spawn(move || {
            for client in listener.incoming() {
                let mut client = client.unwrap();
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    let mut byte = [0];
                    client.read_exact(&mut byte).unwrap();
                    head.push(char::from(byte[0]));
                }
                arrived.send(head).unwrap();
                let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                forward(client.try_clone().unwrap(), server.try_clone().unwrap());
                forward(server, client);
            }
        });
        (url, requests)
    }

    /// Returns the API server's URL, and an HTTP client that trusts its certificate.
    pub fn api_client(&self) -> (String, reqwest::Client) {
        let bundle = std::fs::read(self.folder().join("certs/apiserver.crt")).unwrap();
        let certificates = reqwest::Certificate::from_pem_bundle(&bundle).unwrap();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only(certificates);
        let url = format!("https://127.0.0.1:{}", self.control_plane.port);
        (url, client.build().unwrap())
    }

    pub fn try_kubectl(&self, arguments: &str, input: &str) -> Result<String, String> {
        let mut input_file = tempfile::NamedTempFile::new().unwrap();
        input_file.write_all(input.as_bytes()).unwrap();
        let line = format!(
            "kubectl --kubeconfig admin --cache-dir cache --namespace {} {arguments}",
            self.namespace
        );
        outcome_of(self.command(&line).stdin(input_file.reopen().unwrap()))
    }

    pub fn helm(&self, arguments: &str) -> Result<String, String> {
        let mut command = self.command(&format!(
            "helm --kubeconfig admin --namespace {} {arguments}",
            self.namespace
        ));
        outcome_of(command.env("HOME", self.folder()))
    }

    pub fn kubectl(&self, arguments: &str, input: &str) -> String {
        self.try_kubectl(arguments, input).unwrap()
    }

    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"), "")).unwrap()
    }

    /// Sends a merge patch. `what` can end in flags.
    pub fn merge(&self, what: &str, patch: Value) {
        self.kubectl(
            &format!("patch {what} --type=merge --patch-file /dev/stdin"),
            &patch.to_string(),
        );
    }

    /// Checks whether the API server would take a JSON patch.
    pub fn accepts(&self, what: &str, patch: &str) -> bool {
        let arguments =
            format!("patch {what} --type=json --dry-run=server --patch-file /dev/stdin");
        self.try_kubectl(&arguments, patch).is_ok()
    }

    pub fn ready_pods(&self) {
        let ready =
            r#"{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}"#;
        for pod in self
            .kubectl("get pods --field-selector status.phase=Pending -o name", "")
            .lines()
        {
            // It can have been deleted since.
            let _ = self.try_kubectl(
                &format!("patch {pod} --subresource=status --type=merge -p {ready}"),
                "",
            );
        }
    }

    /// Until its controller has dealt with the last change.
    pub fn settle(&self, name: &str) {
        eventually("the Deployment is observed", || {
            let deployment = self.get(&format!("deployment {name}"));
            deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"]
        });
    }
}

/// Returns the tag of the first image in a workload's template.
pub fn image_tag(workload: &Value) -> String {
    let image = workload["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
    image.unwrap().rsplit(':').next().unwrap().to_owned()
}

fn forward(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.processes
            .get_mut()
            .unwrap()
            .iter_mut()
            .rev()
            .for_each(|process| drop(process.kill().and_then(|()| process.wait())));
    }
}
