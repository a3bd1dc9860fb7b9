//! The same jobs on each store that people run.

use crate::servers::*;

fn holds_what_is_written(backend: Backend) {
    let etcd = Etcd::started_as(backend, &[]);
    create_all(&etcd.store(), [("/a/b".into(), b"c".into())]);
    assert_eq!(all_records(&etcd.store())[0].value, "c");
}

#[test]
fn each_etcd_holds_what_is_written() {
    [Backend::Etcd36, Backend::Etcd37].into_iter().for_each(holds_what_is_written);
}

#[test]
fn kine_holds_what_is_written_in_each_database() {
    [Backend::KineSqlite, Backend::KinePostgres, Backend::KineMysql]
        .into_iter()
        .for_each(holds_what_is_written);
}
