//! Takes the place of `tls.rs` when the example is built without the feature `etcd`.

use std::path::Path;

use super::stream::{Failure, Stream};
use crate::common::Result;

type File<'a> = (&'static str, &'a Path);

pub(crate) enum Connector {}

impl Connector {
    pub(crate) fn new((flag, _): File<'_>, _: Option<[File<'_>; 2]>) -> Result<Self> {
        absent(flag)
    }

    pub(crate) async fn connect(&self, _: &str, _: Stream) -> Result<Stream, Failure> {
        match *self {}
    }
}

pub(crate) enum Acceptor {}

impl Acceptor {
    pub(crate) fn new([(flag, _), _]: [File<'_>; 2], _: Option<File<'_>>) -> Result<Self> {
        absent(flag)
    }

    pub(crate) async fn accept(&self, _: Stream) -> Result<Stream, Failure> {
        match *self {}
    }
}

fn absent<T>(flag: &str) -> Result<T> {
    Err(format!("{flag}: this build has no TLS; build it with --features etcd").into())
}
