//! A TCP relay that stalls like a bad network, or that balances.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

/// Its threads end with the connections that they serve, and the listener with the test program.
pub struct Relay {
    pub url: String,
}

impl Relay {
    /// Calls `hold` before it passes on each piece of what a client sends.
    pub fn start(to: &str, hold: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        Self::start_in_turns(&[to], hold)
    }

    /// Gives each connection to the next of these URLs, which have one scheme.
    pub fn start_in_turns(to: &[&str], hold: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        let (listener, hold) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(hold));
        let (schemes, to): (Vec<_>, Vec<String>) = to
            .iter()
            .map(|url| url.split_once("://").map(|(scheme, address)| (scheme, address.into())).unwrap())
            .unzip();
        let (url, mut to) =
            (format!("{}://{}", schemes[0], listener.local_addr().unwrap()), to.into_iter().cycle());
        thread::spawn(move || -> io::Result<()> {
            loop {
                let (client, server, hold) =
                    (listener.accept()?.0, TcpStream::connect(to.next().unwrap())?, hold.clone());
                let (client_too, server_too) = (client.try_clone()?, server.try_clone()?);
                thread::spawn(move || pump(client, server, &*hold));
                thread::spawn(move || pump(server_too, client_too, &|_| {}));
            }
        });
        Self { url }
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, hold: &dyn Fn(&[u8])) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        let len = from.read(&mut buffer).unwrap_or(0);
        if len == 0 {
            return to.shutdown(Shutdown::Write);
        }
        hold(&buffer[..len]);
        to.write_all(&buffer[..len])?;
    }
}
