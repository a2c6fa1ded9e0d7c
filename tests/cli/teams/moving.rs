//! A resource that moves from one stack to another, and an import of what another stack has.

use serde_json::{Value as Json, json};

use super::*;

const DB: &str = "  restapi_object.db:\n    path: /objects\n    data: '{\"n\":\"prod\"}'\n    ignore_server_additions: true\n";
const KEPT: &str = "  terraform_data.kept: {}\n";
const PROTECTED: &str = "    lifecycle: { prevent_destroy: true }\n";
const TAKES: &str = "moved: { stack.net.restapi_object.db: restapi_object.db }\n";

/// A ledger whose stack `net` has shipped an object.
struct Estate {
    repo: Sandbox,
    server: RestServer,
}

impl Estate {
    fn new(resources: &str) -> Self {
        let estate = Self { repo: Sandbox::with_ledger(), server: RestServer::start() };
        estate.write("net", resources).ship();
        estate
    }

    /// `rest` goes on from `resources:`.
    fn write(&self, stack: &str, rest: &str) -> &Self {
        let folder = if stack == "main" { "." } else { stack };
        let providers = self.server.provider_yaml();
        self.repo.write(format!("{folder}/ubx.yaml"), format!("providers:\n{providers}resources:\n{rest}"));
        self
    }

    /// Edits both stacks so that the object moves to `taker`.
    fn move_to(&self, taker: &str) -> &Self {
        self.write("net", KEPT).write(taker, &format!("{DB}{TAKES}"))
    }

    fn run(&self, line: &str) -> Run {
        self.repo.ubx(&Vec::from_iter(line.split(' ')))
    }

    #[track_caller]
    fn accept(&self) -> &Self {
        self.run("propose --affected -m Change").ok();
        self.repo.accept_branch();
        self
    }

    #[track_caller]
    fn ship(&self) -> &Self {
        self.accept().run("ship --all").ok();
        self
    }

    fn holders(&self) -> String {
        let holds =
            |name: &&str| self.run(&format!("show restapi_object.db --stack {name}")).stdout.contains("prod");
        Vec::from_iter(["app", "net"].into_iter().filter(holds)).join(" ")
    }

    #[track_caller]
    fn assert_settled(&self, stacks: &str) {
        stacks.split(' ').for_each(|name| drop(self.run(&format!("plan --exit-code --stack {name}")).ok()));
        self.run("drift --all").ok();
        self.run("verify").ok();
    }
}

fn steps(why: &Json) -> String {
    let step = |step: &Json| {
        format!("{} in {}", step["action"], step.get("stack").unwrap_or(&why["stack"])).replace('"', "")
    };
    Vec::from_iter(why["history"].as_array().unwrap().iter().map(step)).join(", ")
}

#[test]
fn a_resource_moves_with_no_call_is_never_in_neither_stack_and_keeps_its_history() {
    needs!("restapi");
    let estate = Estate::new(&format!("{KEPT}{DB}"));
    estate.move_to("app");
    // Either stack may be proposed first, and the giver alone never plans a delete.
    estate
        .run("propose --stack net -m Move")
        .ok()
        .says("moved to stack.app.restapi_object.db")
        .says("no proposal there");
    estate.run("accept --yes").status(1).says("no proposal there takes it");
    estate.run("plan --stack app --refresh changed").ok().says("1 to move");
    estate.run("propose --stack app -m Move").ok().says("moved from stack.net.restapi_object.db");
    estate.run("check --live").says("approv");
    estate.repo.accept_branch();

    let calls = estate.server.requests().len();
    assert_eq!(estate.run("status --all --json").ok().json()["waves"], json!([["app"], ["net"]]));
    estate.run("ship --stack net").status(1).says("keeps restapi_object.db until stack app has it");
    assert_eq!(estate.holders(), "net");
    estate.run("ship --stack app").ok();
    assert_eq!(estate.holders(), "app net");
    assert_eq!(steps(&estate.run("why restapi_object.db --json").ok().json()), "move in app, create in net");
    estate.run("ship --stack net").ok();
    assert_eq!(estate.holders(), "app");
    assert_eq!(estate.server.requests().len(), calls);
    estate.assert_settled("app net");

    let id = estate.server.objects().into_keys().next().unwrap();
    for subject in ["restapi_object.db", "restapi_object.db --stack net", &id] {
        let why = estate.run(&format!("why {subject} --json")).ok().json();
        assert_eq!(steps(&why), "move in app, forget in net, create in net");
    }
    let blame = estate.run("blame restapi_object.db --json").ok().json();
    assert!(blame["attributes"].as_array().unwrap().iter().all(|line| line["action"] == "create"), "{blame}");

    // It goes back, with an update on the way.
    let back = DB.replace("prod", "prod2") + "moved: { stack.app.restapi_object.db: restapi_object.db }\n";
    estate.write("app", KEPT).write("net", &format!("{KEPT}{back}")).ship();
    assert_eq!(["POST", "PUT", "DELETE"].map(|method| estate.server.count(method)), [1, 1, 0]);
    assert_eq!(
        steps(&estate.run("why restapi_object.db --json").ok().json()),
        "update in net, forget in app, move in app, forget in net, create in net"
    );
    estate.assert_settled("app net");
}

#[test]
fn the_approvers_of_both_stacks_must_sign() {
    needs!("restapi");
    let estate = Estate::new(&format!("{KEPT}{DB}{PROTECTED}"));
    let repo = &estate.repo;
    let key = repo.public_key("sam");
    repo.ubx(&["trust", "add", "sam", "--key", &key, "--role", "approver", "--stacks", "app"]).ok();
    repo.accept_branch();

    repo.act_as("sam");
    estate.move_to("app").run("propose --stack app -m Take").ok().says("LIFTS prevent_destroy");
    estate.run("accept --yes").status(1).says("no proposal there gives up restapi_object.db");
    estate.run("propose --affected -m Take").ok();
    estate.run("accept --yes").status(1).says("stack net: even with your signature");
    repo.approve_as("alice", &[]);
    repo.act_as("sam").accept_branch();
    repo.act_as("alice");
    estate.run("ship --all").ok();
    assert_eq!(estate.holders(), "app");
}

#[test]
fn secrets_modules_and_outputs_move_along_and_replace_nothing_that_reads_them() {
    needs!("random");
    let repo = Sandbox::with_ledger();
    let module = "resource \"random_password\" \"p\" {\n count = 2\n length = 12\n}\n\
        resource \"random_id\" \"id\" { byte_length = 4 }\n\
        output \"id\" { value = random_id.id.hex }\noutput \"p\" { value = random_password.p[1].result }\n";
    let call = |name: &str| {
        format!(
            "module \"{name}\" {{ source = \"../modules/m\" }}\noutput \"id\" {{ value = module.{name}.id }}\n\
             output \"p\" {{\n value = module.{name}.p\n sensitive = true\n}}\n"
        )
    };
    let user = |id: &str| format!("resource \"terraform_data\" \"user\" {{ triggers_replace = {id} }}\n");
    let ship = || {
        let shown = repo.ubx(&["propose", "--affected", "-m", "Change"]).ok().stdout;
        repo.accept_branch();
        repo.ubx(&["ship", "--all"]).ok();
        shown
    };
    let password = |stack| repo.ubx(&["output", "--reveal", "p", "--stack", stack]).ok().stdout;
    repo.write("modules/m/main.tf", module).write("net/main.tf", call("old") + &user("module.old.id"));
    repo.write("web/main.tf", user("stack.net.id"));
    ship();
    let before = password("net");

    // The giver, and a third stack, now read the taker.
    let moved = |from: &str, to: &str| format!("moved {{\n from = {from}\n to = {to}\n}}\n");
    repo.write("db/main.tf", call("new") + &moved("stack.net.module.old", "module.new"));
    repo.write("net/main.tf", user("stack.db.id")).write("web/main.tf", user("stack.db.id"));
    let shown = ship();
    assert!(shown.contains("3 to move") && !shown.contains("replace "), "{shown}");
    assert_eq!(password("db"), before);
    assert!(!repo.git(&["log", "--all", "-p"]).contains(before.trim().trim_matches('"')));

    // The taker reads an output that the giver gains in the same pull request.
    let giver = "output \"id\" { value = stack.db.id }\n";
    let taker = user("stack.net.id") + &moved("stack.net.terraform_data.user", "terraform_data.user");
    repo.write("net/main.tf", giver).write("app/main.tf", taker);
    assert!(ship().contains("Summary: 1 to move."));
    for stack in ["app", "db", "net", "web"] {
        repo.ubx(&["plan", "--exit-code", "--stack", stack]).ok();
    }
    repo.ubx(&["why", "terraform_data.user", "--stack", "app"])
        .ok()
        .says("from stack.net.terraform_data.user");
}

#[test]
fn a_program_takes_a_secret_that_an_older_provider_made() {
    needs!("old-random", "random");
    let repo = Sandbox::with_ledger();
    let mut stack = json!({
        "resources": {"random_password.db": {"length": 12}},
        "outputs": {"password": {"value": "${random_password.db.result}", "sensitive": true}},
    });
    repo.env("UBX_PLUGIN_DIR", old_plugins()).write("net/ubx.yaml", stack.to_string());
    let ship = |repo: &Sandbox, holder: &str| {
        repo.ubx(&["propose", "--affected", "-m", "Change"]).ok();
        repo.accept_branch();
        repo.ubx(&["ship", "--all"]).ok();
        let record = repo.git(&["show", &format!("ubx/receipts/{holder}:resources/random_password.db.json")]);
        let version = serde_json::from_str::<Json>(&record).unwrap()["current"]["schema_version"].as_i64();
        (repo.ubx(&["output", "--reveal", "--stack", holder, "password"]).ok().stdout.clone(), version)
    };
    let (password, version) = ship(&repo, "net");

    stack["moved"] = json!({"stack.net.random_password.db": "random_password.db"});
    repo.env("UBX_PLUGIN_DIR", std::env::join_paths([plugins(), old_plugins()]).unwrap());
    repo.write("net/ubx.yaml", format!("resources:\n{KEPT}"));
    repo.write("app/ubx.yaml", "program: [cat, made.json]\n").write("app/made.json", stack.to_string());
    let (moved, upgraded) = ship(&repo, "app");
    assert!(moved == password && upgraded > version, "schema version {version:?}, then {upgraded:?}");
    let why = repo.ubx(&["why", "random_password.db", "--json"]).ok().json();
    assert_eq!(steps(&why), "move in app, forget in net, create in net");
    repo.ubx(&["plan", "--exit-code", "--stack", "app"]).ok();
}

#[test]
fn a_withdrawn_half_neither_loses_the_object_nor_lets_the_giver_delete_it() {
    needs!("restapi");
    let estate = Estate::new(&format!("{KEPT}{DB}"));
    estate.move_to("app").accept().run("withdraw --stack net").ok();
    estate.run("ship --stack app").status(3).says("no proposal there gives up");
    estate.run("propose --stack net -m Again").ok();
    estate.repo.accept_branch();
    estate.run("ship --stack app").ok();

    // The taker has it, and then the giver's half and the statement both go.
    estate.run("withdraw --stack net").ok();
    estate.write("app", DB).repo.commit("Tidy");
    estate.write("net", &format!("{KEPT}{}", DB.replace("prod", "mine")));
    estate.run("propose --stack net -m Keep").status(1).says("stack app has taken it over");
    estate.write("net", KEPT).run("propose --stack net --destroy -m End").ok();
    estate.run("accept --yes --allow-destroy").ok();
    estate.run("ship --stack net").ok();
    assert_eq!((estate.holders().as_str(), estate.server.count("DELETE")), ("app", 0));
}

#[test]
fn a_move_goes_side_by_side_with_other_work_but_not_with_a_change_to_its_resource() {
    needs!("restapi");
    let estate = Estate::new(&format!("{KEPT}{DB}"));
    let (repo, other) = (&estate.repo, |resources: &str| {
        estate.repo.git(&["switch", "--quiet", "main"]);
        estate.repo.write("net/more.tf", resources);
        estate.ship();
    });
    estate.move_to("app").run("propose --affected -m Move").ok();
    let branch = repo.git(&["branch", "--show-current"]);
    other("resource \"terraform_data\" \"more\" {}\n");
    repo.git(&["switch", "--quiet", "main"]);
    repo.git(&["branch", "beside"]);
    repo.git(&["switch", "--quiet", "beside"]);
    estate.write("net", &format!("{KEPT}{}", DB.replace("prod", "prod2")));
    estate.run("propose --stack net -m Update").ok();

    repo.git(&["switch", "--quiet", &branch]);
    estate
        .run("propose --update")
        .ok()
        .says("Stack app: the delta is unchanged")
        .says("Stack net: the delta is unchanged");
    repo.accept_branch();
    estate.run("accept --yes beside").status(3).says("overlaps");
    estate.run("ship --all").ok();
    assert_eq!(estate.holders(), "app");
}

#[test]
fn a_move_that_cannot_be_right_is_refused_with_its_place() {
    needs!("restapi");
    let estate = Estate::new(&format!("{KEPT}{DB}{PROTECTED}"));
    estate
        .write("app", &format!("{DB}{TAKES}"))
        .run("plan --stack app")
        .status(1)
        .says("net still declares it");
    estate.write("net", KEPT);
    for (source, complaint) in [
        (format!("{DB}{}", TAKES.replace("net", "nett")), "did you mean `net`"),
        (format!("{DB}{}", TAKES.replace("net", "app")), "this is stack app"),
        (format!("{DB}{}", TAKES.replace("net", "Net")), "cannot be a stack's name"),
        (format!("{DB}{}", TAKES.replace("db:", "bd:")), "stack net has no restapi_object.bd on record"),
        (format!("{KEPT}{TAKES}"), "which the source does not declare"),
        (
            format!("{KEPT}moved: {{ stack.net.restapi_object.db: terraform_data.kept }}\n"),
            "its type cannot change",
        ),
        (format!("{KEPT}moved: {{ terraform_data.kept: stack.net.terraform_data.kept }}\n"), "another stack"),
    ] {
        estate.write("app", &source).run("plan --stack app").status(1).says(complaint).says("app/ubx.yaml:");
    }
    estate.move_to("app").run("plan --stack app --target restapi_object.db").status(1).says("--target");
    estate
        .run("plan --stack app --replace restapi_object.db")
        .status(1)
        .says("`prevent_destroy` protects it");
    estate.move_to("web").run("plan --stack net").status(1).says("both stack app and stack web");
    estate.write("web", KEPT).server.edit(|objects| objects.clear());
    estate.run("plan --stack app").status(1).says("does not find the object");
}

#[test]
fn two_stacks_cannot_swap_resources_at_once() {
    needs!("restapi");
    let estate = Estate::new(DB);
    estate.write("app", KEPT).ship().move_to("app");
    estate.write("net", &format!("{KEPT}moved: {{ stack.app.terraform_data.kept: terraform_data.kept }}\n"));
    estate.run("propose --affected -m Swap").status(1).says("one direction at a time");
}

#[test]
fn a_forged_half_is_refused() {
    needs!("restapi");
    let estate = Estate::new(&format!("{KEPT}{DB}{PROTECTED}"));
    estate.move_to("main").run("propose --stack net -m Move").ok();
    let proposed = estate.repo.proposing(&["propose", "-m", "Move"]);
    let honest = estate.repo.git(&["rev-parse", "HEAD"]);
    type Edit = fn(&mut Json);
    let edits: [(Edit, i32, &str); 5] = [
        (
            |change| change["object"]["values"]["id"] = json!("another"),
            3,
            "not on record as this proposal takes it",
        ),
        (|change| drop(change.as_object_mut().unwrap().remove("settings_before")), 3, "not on record as"),
        (|change| change["taken_from"]["proposal"] = json!("0".repeat(64)), 3, "not on record as"),
        (|change| change["taken_from"]["stack"] = json!("../trust"), 1, "no plain move"),
        (|change| drop(change.as_object_mut().unwrap().remove("object")), 1, "no plain move"),
    ];
    for (edit, status, complaint) in edits {
        estate.repo.forge(&proposed, |proposal| edit(&mut proposal["changes"][0]));
        estate.run("accept --yes").status(status).says(complaint);
        estate.repo.git(&["reset", "--quiet", "--hard", &honest]);
    }
    estate.repo.accept_branch();
}

#[test]
fn an_object_that_another_stack_records_cannot_be_imported() {
    needs!("restapi");
    let estate = Estate::new(DB);
    let import = |id: &str| format!("{DB}import: {{ restapi_object.db: /objects/{id} }}\n");
    let (id, object) = estate.server.objects().pop_first().unwrap();
    estate
        .write("app", &import(&id))
        .run("propose --stack app -m Import")
        .status(1)
        .says("write `moved: {stack.net.restapi_object.db: restapi_object.db}`");

    // The same id on another server is another object. Two stacks cannot both import it.
    let elsewhere = Estate { repo: estate.repo, server: RestServer::start() };
    elsewhere.server.edit(|objects| drop(objects.insert(id.clone(), object)));
    elsewhere.write("app", &import(&id)).write("web", &import(&id));
    elsewhere.run("propose --affected -m Import").status(1).says("stack web imports that object");

    // If both are merged all the same, the first to ship gets it.
    let repo = &elsewhere.repo;
    let branches = ["app", "web"].map(|name| {
        let proposed = repo.proposing(&["propose", "--stack", name, "-m", "Import"]);
        repo.git(&["switch", "--quiet", "main"]);
        proposed
    });
    branches.iter().for_each(|proposed| repo.merge_by_hand(Some("alice"), proposed));
    elsewhere.run("ship --stack app").ok();
    elsewhere.run("ship --stack web").status(1).says("stack app has that object on record");
}
