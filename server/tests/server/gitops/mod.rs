//! The executors for Argo CD, Argo Rollouts, Flux and Helm, on a real API server and with the Roles from the manual.
//! Helm is real. The tests play the controllers of the others.

mod argo_cd;
mod argo_rollouts;
mod fixture;
mod flux;
mod helm_release;
mod through_the_server;
