//! A ship that ends in the middle of a command.

use super::{logged, logging, resource};
use crate::executor::rig::{Shipping, accept};
use crate::support::*;

/// A script that says its process id and then waits, unless the file `go` is there.
pub fn waiting(sandbox: &Sandbox) -> String {
    format!(
        "cd {}; echo start >> log; echo $$ > pid; echo waiting; until test -e go; do sleep 0.05; done",
        sandbox.root().display()
    )
}

pub fn let_go(sandbox: &Sandbox) {
    std::fs::write(sandbox.root().join("go"), "").unwrap();
}

pub fn in_mid_command(sandbox: &Sandbox) -> Shipping {
    let ship = Shipping::start(sandbox.command(&["ship"]));
    ship.until("the command has printed", |ship| ship.said().contains("| waiting"));
    ship
}

pub fn assert_command_ends(sandbox: &Sandbox) {
    let id = std::fs::read_to_string(sandbox.root().join("pid")).unwrap();
    eventually("the command ends", || {
        let state = Run::of(sandbox.program("ps").args(["-o", "stat=", "-p", id.trim()])).stdout;
        state.trim().is_empty() || state.starts_with('Z')
    });
}

fn accepted(sandbox: &Sandbox, settings: &str) {
    let waits =
        format!("provisioner \"local-exec\" {{\n command = \"{}\"\n {settings}\n}}\n", waiting(sandbox));
    let after = format!("depends_on = [terraform_data.a]\n{}", logging("after", ""));
    accept(sandbox.write("main.tf", resource("a", &waits) + &resource("b", &after)), &[]);
}

#[track_caller]
fn assert_is_replaced(sandbox: &Sandbox) {
    assert_eq!(logged(sandbox), ["start"]);
    let_go(sandbox);
    assert_eq!(changes(&sandbox.ship("Again")), ["create terraform_data.b", "replace terraform_data.a"]);
    assert_eq!(logged(sandbox), ["start", "after"]);
    sandbox.assert_settled();
    sandbox.ubx(&["verify"]).ok();
}

#[test]
fn a_kill_ends_the_command_and_taints_the_resource() {
    let sandbox = Sandbox::with_ledger();
    accepted(&sandbox, "");
    in_mid_command(&sandbox).kill();
    assert_command_ends(&sandbox);
    sandbox.ubx(&["ship"]).status(1).says("may not have finished").says("propose");
    assert_is_replaced(&sandbox);
}

#[test]
fn a_take_over_repeats_no_command_of_a_runner_that_has_vanished() {
    let sandbox = Sandbox::with_ledger().with_remote();
    accepted(&sandbox, "");
    in_mid_command(&sandbox.clone_to("runner")).kill();
    sandbox.ubx(&["ship", "--take-over"]).status(1).says("may not have finished");
    assert_is_replaced(&sandbox);
}

#[test]
fn a_timeout_ends_the_command_and_taints_the_resource() {
    let sandbox = Sandbox::with_ledger();
    accepted(&sandbox, "");
    sandbox.ubx(&["ship", "--timeout", "3s"]).status(1).says("stopped at their timeout");
    assert_command_ends(&sandbox);
    assert_is_replaced(&sandbox);
}

#[test]
fn a_timeout_ends_a_command_that_never_stops_printing() {
    let sandbox = Sandbox::with_ledger();
    let command = format!("yes {} & sleep 30; touch outlived; kill $!", "y".repeat(200));
    let provisioner = format!("provisioner \"local-exec\" {{ command = \"{command}\" }}");
    accept(sandbox.write("main.tf", resource("loud", &provisioner)), &[]);
    sandbox.ubx(&["ship", "--timeout", "1s"]).status(1).says("stopped at their timeout");
    assert!(!sandbox.path("outlived").exists());
}

#[test]
fn one_signal_lets_the_command_finish_and_the_next_ship_goes_on() {
    let sandbox = Sandbox::with_ledger();
    accepted(&sandbox, "");
    let mut ship = in_mid_command(&sandbox);
    ship.process.signal(libc::SIGINT);
    ship.until("it stops starting", |ship| ship.said().contains("Stopping"));
    let_go(&sandbox);
    ship.end(&[1]);
    sandbox.ubx(&["ship"]).ok();
    assert_eq!(logged(&sandbox), ["start", "after"]);
    sandbox.assert_settled();
}

#[test]
fn a_killed_destroy_command_keeps_its_resource_for_the_next_proposal() {
    let sandbox = Sandbox::with_ledger();
    accepted(&sandbox, "when = destroy");
    sandbox.ubx(&["ship"]).ok();
    accept(sandbox.write("main.tf", ""), &[]);
    in_mid_command(&sandbox).kill();
    assert_eq!(logged(&sandbox), ["after", "start"]);
    let_go(&sandbox);
    assert_eq!(changes(&sandbox.ship("Again")), ["delete terraform_data.a"]);
    assert_eq!(logged(&sandbox), ["start"]);
}
