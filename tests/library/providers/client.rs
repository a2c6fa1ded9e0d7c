//! Every call of the plugin protocol, against real providers of both versions.

use git_ubx::provider::reactor;
use git_ubx::schema::protocol::{BUILT_IN, Foreign, Host, ImportKey, Instance};
use git_ubx::value::{Mode, Path, Type, Value};
use serde_json::json;

use super::rig::*;
use crate::support::*;

const NONE: &Instance = &Instance::NONE;

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn protocol_5_carries_exact_numbers_unknowns_and_diagnostics() {
    needs!("random");
    let sandbox = Sandbox::new();
    let random = Started::new(&sandbox, "hashicorp/random", json!({})).await;
    let odd = number("9007199254740993");
    let config = |keeper| {
        let keepers = Value::object([("caf\u{e9} \u{1f600}".into(), keeper)]);
        Value::object([("min".into(), odd.clone()), ("max".into(), odd.clone()), ("keepers".into(), keepers)])
    };

    let planned = random.plan("random_integer", NONE, &config(Value::UNKNOWN)).await.instance.value;
    assert!(
        planned.get("result").is_unknown() && planned.get("keepers").get("caf\u{e9} \u{1f600}").is_unknown()
    );
    let made = random.apply("random_integer", NONE, &config(Value::string("a"))).await;
    assert_eq!(*made.value.get("result"), odd);
    assert_eq!(
        random.plan("random_integer", &made, &config(Value::string("a"))).await.instance.value,
        made.value
    );
    let replaced = random.plan("random_integer", &made, &config(Value::string("b"))).await;
    assert_eq!(replaced.requires_replace, [Path::name("keepers")]);
    random.delete("random_integer", &made).await;

    let invalid = random.config(Mode::Managed, "random_string", &value(json!({"length": 0})));
    let said = random.provider.validate(Mode::Managed, "random_string", &invalid).await.unwrap().diagnostics;
    assert!(said[0].is_error && said[0].path == Path::name("length"), "{said:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_old_release_s_state_is_upgraded_by_the_current_one() {
    needs!("random", "old-random");
    let sandbox = Sandbox::new();
    let current = Started::new(&sandbox, "hashicorp/random", json!({})).await;
    // This release needs the schema call on every process, and the second start has it cached.
    sandbox.env("UBX_PLUGIN_DIR", old_plugins());
    Started::new(&sandbox, "hashicorp/random", json!({})).await;
    let old = Started::new(&sandbox, "hashicorp/random", json!({})).await;
    let config = value(json!({"length": 12}));
    assert!(old.plan("random_password", NONE, &config).await.legacy);
    let made = old.apply("random_password", NONE, &config).await.value;

    let schema =
        |started: &Started| started.schemas.resource(Mode::Managed, "random_password").unwrap().unwrap();
    assert!(schema(&old).version < schema(&current).version);
    assert!(schema(&old).block.members["result"].sensitive);
    let state = made.reveal_json().unwrap();
    let upgraded = ok(current.provider.upgrade("random_password", schema(&old).version, &state).await);
    assert_eq!(upgraded.get("result"), made.get("result"));
    assert!(upgraded.get("bcrypt_hash").as_str().unwrap().starts_with("$2"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn protocol_6_creates_updates_imports_and_deletes() {
    needs!("restapi");
    let (sandbox, server) = (Sandbox::new(), RestServer::start());
    let config = json!({"uri": server.url(), "write_returns_object": true});
    let rest = Started::new(&sandbox, "hashicorp/restapi", config).await;
    let schema = rest.schemas.resource(Mode::Managed, "restapi_object").unwrap().unwrap();
    assert!(schema.block.members["read_search"].nested.as_ref().is_some_and(|nested| !nested.is_block));
    let object =
        |size| value(json!({"path": "/objects", "data": json!({"id": "a", "size": size}).to_string()}));

    let made = rest.apply("restapi_object", NONE, &object(1)).await;
    let changed = rest.apply("restapi_object", &made, &object(2)).await;
    assert_eq!(server.objects()["a"]["size"], 2);
    let stubs = ok(rest.provider.import("restapi_object", &ImportKey::Id("/objects/a".into())).await);
    let imported = ok(rest.provider.read("restapi_object", &stubs[0]).await);
    assert_eq!(imported.value.get("api_data").get("size").as_str(), Some("2"));
    rest.delete("restapi_object", &changed).await;
    assert!(server.objects().is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stopped_apply_still_replies() {
    needs!("restapi");
    let (sandbox, server) = (Sandbox::new(), RestServer::start());
    let rest = Started::new(&sandbox, "hashicorp/restapi", json!({"uri": server.url()})).await;
    let config = value(json!({"path": "/objects", "data": r#"{"id": "a"}"#}));
    let planned = rest.plan("restapi_object", NONE, &config).await.instance;
    let config = rest.config(Mode::Managed, "restapi_object", &config);
    server.fail("POST", Fault::Hang, 1);
    let stop = async {
        while server.count("POST") == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        ok(rest.provider.stop().await);
        server.heal();
    };
    let (reply, ()) =
        tokio::join!(rest.provider.apply("restapi_object", &Value::NULL, &planned, &config), stop);
    assert!(reply.is_ok() && !rest.provider.is_usable());
}

#[test]
fn functions_answer() {
    needs!("kubernetes", "time");
    let sandbox = Sandbox::new();
    let start =
        |source| reactor::block_on(Started::unconfigured(&sandbox, source)).unwrap().unwrap().provider;
    let kubernetes = start("hashicorp/kubernetes");
    let manifest = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {ports: [80, http]}";
    let decoded = ok(kubernetes.call("manifest_decode", &[Value::string(manifest)]));
    assert!(decoded.get("spec").get("ports").same(&value(json!([80, "http"]))));
    assert!(ok(kubernetes.call("manifest_encode", &[decoded])).as_str().unwrap().contains("kind: Pod"));
    let time = start("hashicorp/time");
    assert_eq!(
        *ok(time.call("rfc3339_parse", &[Value::string("2024-02-29T00:00:00Z")])).get("day"),
        Value::int(29)
    );
    assert!(time.call("rfc3339_parse", &[Value::string("soon")]).unwrap().diagnostics[0].is_error);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn data_sources_and_ephemeral_resources_answer() {
    needs!("local", "random");
    let sandbox = Sandbox::new();
    // The reply is larger than gRPC allows by default, and the provider runs in the stack's folder.
    let text = "0123456789".repeat(300_000);
    sandbox.write("large.txt", &text);
    let local = Started::new(&sandbox, "hashicorp/local", json!({})).await;
    let config = local.config(Mode::Data, "local_file", &value(json!({"filename": "large.txt"})));
    ok(local.provider.validate(Mode::Data, "local_file", &config).await);
    assert!(ok(local.provider.read_data("local_file", &config).await).get("content").as_str() == Some(&text));

    let random = Started::new(&sandbox, "hashicorp/random", json!({})).await;
    let config = random.config(Mode::Ephemeral, "random_password", &value(json!({"length": 17})));
    ok(random.provider.validate(Mode::Ephemeral, "random_password", &config).await);
    let opened = ok(random.provider.open("random_password", &config).await);
    assert_eq!(opened.value.get("result").as_str().unwrap().len(), 17);
    ok(random.provider.close("random_password", &opened).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn aws_keeps_private_bytes_identity_and_write_only_values_without_the_schema_call() {
    needs!("aws", "moto");
    let (sandbox, moto) = (Sandbox::new(), Moto::start());
    moto.serve(&sandbox);
    let describer = launcher(&sandbox);
    describer.schemas(&pin(&describer, "hashicorp/aws").await).await.unwrap();
    drop(describer);
    let config = json!({
        "skip_credentials_validation": true, "skip_metadata_api_check": true, "skip_requesting_account_id": true,
    });
    let aws = Started::new(&sandbox, "hashicorp/aws", config).await;

    let config =
        value(json!({"name": "/a", "type": "SecureString", "value_wo": "hush", "value_wo_version": 1}));
    let made = aws.apply("aws_ssm_parameter", NONE, &config).await;
    assert!(made.value.get("value_wo").is_null());
    let held = moto.call("ssm", "get_parameter", json!({"Name": "/a", "WithDecryption": true}));
    assert_eq!(held["Parameter"]["Value"], "hush");

    let identity = made.identity.clone().unwrap();
    assert_eq!(identity.get("name").as_str(), Some("/a"));
    let schema = aws.schemas.resource(Mode::Managed, "aws_ssm_parameter").unwrap().unwrap();
    assert!(schema.block.members["value_wo"].write_only);
    let (version, stored) = (schema.identity.as_ref().unwrap().version, identity.reveal_json().unwrap());
    assert_eq!(ok(aws.provider.upgrade_identity("aws_ssm_parameter", version, &stored).await), identity);
    let stubs = ok(aws.provider.import("aws_ssm_parameter", &ImportKey::Identity(identity)).await);
    assert_eq!(
        ok(aws.provider.read("aws_ssm_parameter", &stubs[0]).await).value.get("arn"),
        made.value.get("arn")
    );
    aws.delete("aws_ssm_parameter", &made).await;
    assert!(ok(aws.provider.read("aws_ssm_parameter", &made).await).value.is_null());

    // The older SDK keeps timeouts, in nanoseconds, in its private bytes.
    let config = value(json!({"bucket": "kept", "timeouts": {"delete": "7m"}}));
    let planned = aws.plan("aws_s3_bucket", NONE, &config).await.instance;
    assert!(String::from_utf8_lossy(&planned.private).contains("420000000000"));
    let made = aws
        .apply("aws_ssm_parameter", NONE, &value(json!({"name": "b", "type": "String", "value": "1"})))
        .await;
    assert!(!made.private.is_empty());

    for mode in [Mode::Managed, Mode::Data, Mode::Ephemeral] {
        for name in aws.schemas.type_names(mode) {
            assert!(aws.schemas.resource(mode, &name).unwrap().is_some());
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_built_in_provider_answers_over_the_same_protocol() {
    let sandbox = Sandbox::new();
    let built_in = Started::new(&sandbox, BUILT_IN, json!({})).await;
    let numbers = Value::set(Type::Number, ["0.1", "9223372036854775808"].map(number));
    let input = Value::object([("numbers".into(), numbers), ("nothing".into(), Value::Null(Type::String))]);
    let made =
        built_in.apply("terraform_data", NONE, &Value::object([("input".into(), input.clone())])).await;
    assert_eq!(*made.value.get("output"), input);
    let state = made.value.to_typed_json(&Type::map(Type::Dynamic)).unwrap();
    let state = json!({"id": "a", "input": state["input"], "output": state["output"]});
    assert_eq!(*ok(built_in.provider.upgrade("terraform_data", 0, &state).await).get("input"), input);

    let from = Foreign {
        provider_source: "hashicorp/null".into(),
        type_name: "null_resource".into(),
        schema_version: 0,
        state: json!({"id": "7", "triggers": {"a": "b"}}),
        private: Vec::new(),
    };
    let moved = ok(built_in.provider.move_state("terraform_data", &from).await).value;
    assert_eq!(moved.get("triggers_replace").get("a").as_str(), Some("b"));

    let file =
        built_in.apply("ubx_file", NONE, &value(json!({"filename": "out/a.txt", "content": "one"}))).await;
    assert_eq!(sandbox.read("out/a.txt"), "one");
    sandbox.write("out/a.txt", "two");
    let stubs = ok(built_in.provider.import("ubx_file", &ImportKey::Id("out/a.txt".into())).await);
    assert_eq!(
        ok(built_in.provider.read("ubx_file", &stubs[0]).await).value.get("content").as_str(),
        Some("two")
    );
    built_in.delete("ubx_file", &file).await;
    assert!(ok(built_in.provider.read("ubx_file", &file).await).value.is_null());
}
