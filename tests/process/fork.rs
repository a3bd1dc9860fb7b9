//! KMS calls and reloads in a forked child.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use futures_util::FutureExt;
use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::ErrorKind::Unavailable;
use k8s_enc::grpc::Server;
use k8s_enc::kms::{Service, Version};
use k8s_enc::testing::{FakeKms, Fault};

use crate::child::{alone, forked};
use crate::hung_plugin::{client, started, started_write};
use crate::support::configs::{config, gcm, kms, loader};
use crate::support::*;

const LONG: Duration = Duration::from_secs(600);

/// Lets the other threads come to rest, so that none holds a lock at the fork.
fn settle() {
    sleep(Duration::from_millis(200));
}

#[test]
fn old_and_new_clients_work_in_a_child_and_the_parent_is_unharmed() {
    alone(|| {
        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("kms.sock");
        let mut server = Some(Server::start(&socket, [Service::v1(FakeKms::new())]).unwrap());
        let mut old = Some(client(&socket, Version::V1, LONG));
        write(old.as_ref().unwrap(), OBJECT);
        settle();

        let from_child = forked(|| {
            let (old, new) = (old.take().unwrap(), client(&socket, Version::V1, LONG));
            assert_eq!(is_stale(&new, &write(&old, OBJECT)), Ok(false));
            settle();
            let from_grandchild = forked(|| write(&old, OBJECT));
            assert_snapshot!(message_of(
                server.take().unwrap().shutdown().wait().unwrap_err(),
                ErrorKind::InvalidInput
            ));
            from_grandchild
        });
        assert!(socket.exists());
        // With no way to dial again, only a connection that the child has left alone can serve.
        fs::remove_file(&socket).unwrap();
        assert_eq!(is_stale(old.as_ref().unwrap(), &from_child), Ok(false));
    });
}

#[test]
fn a_child_waits_for_no_call_that_its_parent_began() {
    alone(|| {
        let (dir, fake) = (tempfile::tempdir().unwrap(), FakeKms::new());
        let socket = dir.path().join("kms.sock");
        let hung = Server::start(&socket, [Service::v2(fake.clone())]).unwrap();
        fake.set_fault(Some(Fault::Hang));
        let chain = client(&socket, Version::V2, LONG);
        let mut begun = Some(started_write(&chain));
        let mut list = Some(chain.transform_list_to_storage([(OBJECT, cx()); 3]));
        assert!(list.as_mut().unwrap().now_or_never().is_none());
        while fake.calls().status == 0 {
            settle();
        }
        fs::remove_file(&socket).unwrap();
        let successor = Server::start(&socket, [Service::v2(FakeKms::new())]).unwrap();
        settle();

        forked(|| {
            assert_eq!(
                list.take().unwrap().wait().into_iter().map(kind).collect::<Vec<_>>(),
                [Unavailable; 3]
            );
            Vec::new()
        });
        let from_child = forked(|| {
            let stored = write(&chain, OBJECT);
            let error = begun.take().unwrap().wait().unwrap_err();
            assert_eq!(error.kind(), Unavailable);
            assert_snapshot!(message_of(error, ErrorKind::Unavailable));
            stored
        });
        fake.set_fault(None);
        begun.unwrap().wait().unwrap();
        assert_eq!(is_stale(&chain, &from_child), Ok(false));
        drop((hung, successor));
    });
}

#[test]
fn a_child_reloads_though_its_parent_was_in_the_middle_of_it() {
    alone(|| {
        let (dir, fake) = (tempfile::tempdir().unwrap(), FakeKms::new());
        let path = dir.path().join("config");
        fs::write(&path, config("secrets", [gcm("a", 1)]).file()).unwrap();
        let reloader = loader(&fake).watch(&path).unwrap();
        fs::write(&path, config("secrets", [kms(Version::V2, "k")]).file()).unwrap();
        fake.set_fault(Some(Fault::Hang));
        let mut begun = reloader.reload();
        while fake.calls().status == 0 {
            begun = started(begun);
            settle();
        }
        forked(|| {
            fake.set_fault(None);
            assert!(reloader.reload().wait().unwrap());
            Vec::new()
        });
    });
}

#[test]
fn a_child_does_not_wait_for_its_parents_look_at_the_file() {
    alone(|| {
        let (dir, fake) = (tempfile::tempdir().unwrap(), FakeKms::new());
        let path = dir.path().join("config");
        fs::write(&path, config("secrets", [gcm("a", 1)]).file()).unwrap();
        let reloader = loader(&fake).watch(&path).unwrap();
        // To open a pipe takes until it has a writer.
        fs::remove_file(&path).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let begun = started(reloader.reload());
        settle();
        forked(|| {
            assert_snapshot!(message_of(begun.wait().unwrap_err(), ErrorKind::Unavailable));
            Vec::new()
        });
    });
}
