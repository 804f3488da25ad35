//! haproxy as an HTTP load balancer.

use stocklock::embedded::{Account, Folder, Launch, Server, find_program, free_port};

/// Balances between loopback `ports` by `/readyz`. It retries nothing, so every drop shows.
pub async fn haproxy(ports: &[u16]) -> Server {
    let program = find_program(&["haproxy"]).expect("no haproxy: run scripts/setup");
    let (folder, port) = (Folder::temporary().unwrap(), free_port().unwrap());
    let server = |port| format!("server s{port} 127.0.0.1:{port} check inter 100 fall 2 rise 1\n");
    let config = format!(
        "global\n maxconn 200\n\
         listen shop\n mode http\n bind 127.0.0.1:{port}\n retries 0\n option httpchk GET /readyz\n\
         timeout connect 30s\n timeout check 30s\n timeout client 60s\n timeout server 60s\n{}",
        ports.iter().map(server).collect::<String>()
    );
    let config = folder.write("haproxy.cfg", &config, &Account::current());
    let launch = Launch {
        args: vec!["-db".into(), "-f".into(), config.unwrap().into()],
        ..Launch::new("haproxy", program, port)
    };
    Server::start(folder, launch).await.unwrap()
}
