//! The nonce source neither crashes nor repeats.

use std::collections::HashSet;
use std::sync::Barrier;
use std::{fs, thread};

use k8s_enc::{Chain, Key, Provider, Secret};

use crate::child::{alone, alone_under, forked};
use crate::support::*;

fn aesgcm() -> Chain {
    chain([Provider::aesgcm([Key::new("k", Secret::generate().unwrap())])])
}

#[test]
#[ignore = "needs Valgrind; .ci/run runs it"]
fn a_write_works_under_valgrind() {
    alone_under(&["valgrind", "--quiet"], || {
        let chain = aesgcm();
        assert_eq!(is_stale(&chain, &write(&chain, OBJECT)), Ok(false));
    });
}

/// Lets the address space grow no further, and gives the cap that it had.
fn cap_address_space() -> libc::rlimit {
    let pages: libc::rlim_t =
        fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both limits outlive their calls.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut old), 0);
        let rlim_cur = pages * libc::sysconf(libc::_SC_PAGESIZE) as libc::rlim_t;
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur, ..old }), 0);
    }
    old
}

#[test]
fn new_threads_write_when_no_more_memory_can_be_mapped() {
    const THREADS: usize = 64;
    alone(|| {
        let (chain, barrier) = (aesgcm(), Barrier::new(THREADS + 1));
        let work = || {
            // The thread's heap is mapped by its first allocation, which has to precede the cap.
            let mut stored = Vec::with_capacity(1024);
            barrier.wait();
            barrier.wait();
            stored.extend(write(&chain, OBJECT));
            barrier.wait();
            stored
        };
        thread::scope(|scope| {
            let threads = [(); THREADS].map(|()| scope.spawn(work));
            barrier.wait();
            let old = cap_address_space();
            barrier.wait();
            barrier.wait();
            // SAFETY: `old` outlives the call.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &old) }, 0);
            assert_eq!(HashSet::from(threads.map(|thread| thread.join().unwrap())).len(), THREADS);
        });
    });
}

#[test]
fn no_nonce_repeats_across_forks_or_threads() {
    alone(|| {
        let chain = aesgcm();
        let value_len = write(&chain, OBJECT).len();
        let writes = || (0..100).flat_map(|_| write(&chain, OBJECT)).collect::<Vec<u8>>();
        let in_thread = || thread::scope(|scope| scope.spawn(writes).join().unwrap());
        let all = [forked(writes), forked(writes), writes(), in_thread(), in_thread()].concat();
        assert_eq!(all.chunks(value_len).collect::<HashSet<_>>().len(), 500);
    });
}
