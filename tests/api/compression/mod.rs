//! Kubernetes 1.38's compressed values. `system/tests` also puts them to upstream's code.

mod configs;
mod corpus;
mod layer;
