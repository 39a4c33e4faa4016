//! What is in `deploy/` agrees with itself and with the binary. `tests/kubernetes` runs it.

use std::process::Command;
use std::{env, fs};

use testkit::{Scratch, raftmq_command, tool};

use crate::support::{BINARY, finish, output_of};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

const MANIFESTS_HEADER: &str = "\
# Rendered from deploy/helm/raftmq. It needs a Secret named raftmq: see docs/kubernetes.md.
# To render it again: UPDATE_GOLDENFILES=1 scripts/test --test cluster chart
";

const EVERYTHING: &str = "tls.clientSecret=a,tls.clusterSecret=b,networkPolicy.enabled=true,\
                          serviceMonitor.enabled=true,sentinel.enabled=true,console.enabled=true,\
                          tls.clientAuthoritySecret=c";

fn template(values: &str) -> Command {
    let mut helm = Command::new(tool("bin/helm"));
    helm.args(["template", "raftmq", &format!("{ROOT}/deploy/helm/raftmq"), "--set", values]);
    helm
}

fn stateful_set(values: &str) -> String {
    output_of(template(values).args(["--show-only", "templates/stateful-set.yaml"]))
}

/// Whether the chart takes a values file with this text, and what it prints.
fn with_file(text: &str) -> (bool, String) {
    let scratch = Scratch::new("chart");
    fs::write(scratch.join("values.yaml"), text).unwrap();
    finish(template(EVERYTHING).arg("--values").arg(scratch.join("values.yaml")))
}

fn read(path: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

#[test]
fn the_plain_manifests_are_the_chart_without_its_secret() {
    let rendered =
        output_of(&mut template("auth.existingSecret=raftmq,auth.existingClusterSecret=raftmq"));
    let lines = rendered.lines().filter(|it| !it.is_empty() && !it.starts_with("# Source:"));
    let manifests = lines.fold(MANIFESTS_HEADER.to_owned(), |text, line| text + line + "\n");
    assert!(!manifests.contains("kind: Secret"));
    let path = "deploy/kubernetes/raftmq.yaml";
    if env::var_os("UPDATE_GOLDENFILES").is_some() {
        fs::write(format!("{ROOT}/{path}"), &manifests).unwrap();
    }
    assert!(read(path) == manifests, "{path} is out of date; its first lines say what to run");
}

#[test]
fn every_variable_that_is_set_for_a_node_is_one_that_it_reads() {
    let help = output_of(raftmq_command(BINARY).args(["serve", "--help"]));
    let texts = [
        output_of(template(EVERYTHING).arg("--set=shards=2")),
        read("Dockerfile"),
        read("deploy/compose.yaml"),
    ];
    for text in texts {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = lines.flat_map(|it| it.split(|c: char| !c.is_ascii_uppercase() && c != '_'));
        let variables: Vec<_> = words.filter(|word| word.starts_with("RAFTMQ_")).collect();
        assert!(variables.len() >= 3);
        for variable in variables {
            assert!(help.contains(&format!("[env: {variable}")), "no flag has {variable}");
        }
    }
}

#[test]
fn the_default_image_is_of_this_version() {
    let image = concat!("raftmq:", env!("CARGO_PKG_VERSION"));
    assert!(read("deploy/kubernetes/raftmq.yaml").contains(image));
    assert!(read("deploy/compose.yaml").contains(image));
}

#[test]
fn a_resize_restarts_no_pod_and_a_new_password_restarts_all_without_showing() {
    assert_eq!(
        stateful_set("replicaCount=3").replace("replicas: 3", "replicas: 5"),
        stateful_set("replicaCount=5")
    );
    let [first, second] = ["auth.password=open-sesame", "auth.password=12345678"].map(stateful_set);
    assert_ne!(first, second);
    assert!(!first.contains("open-sesame") && !second.contains("12345678"));
}

#[test]
fn the_memory_of_a_pod_follows_its_budget_unless_it_is_given() {
    let derived = stateful_set("memoryMiB=1000,clientBuffersMiB=500");
    assert!(
        ["1000MiB", "500MiB", "1320Mi", "2076Mi"].iter().all(|size| derived.contains(size)),
        "{derived}"
    );
    assert_eq!(stateful_set("resources.limits.memory=400Mi").matches("memory: ").count(), 1);
}

/// `helm upgrade --reuse-values` leaves them out.
#[test]
fn the_values_that_an_older_chart_lacked_may_be_missing() {
    let newer = "clientBuffersMiB,shards,sentinel,console,tls.clientAuthoritySecret,networkPolicy.consoleFrom";
    let missing = newer.split(',').map(|name| format!(",{name}=null")).collect::<String>();
    let fixed = "auth.existingSecret=a,auth.existingClusterSecret=b,networkPolicy.enabled=true";
    let [with, without] =
        [fixed, &format!("{fixed}{missing}")].map(|it| output_of(&mut template(it)));
    assert_eq!(with, without);
}

#[test]
fn values_that_cannot_work_are_refused_with_the_cause() {
    for (values, cause) in [
        ("replicaCount=three", "replicaCount"),
        ("tls.enabled=true", "enabled"),
        ("replicaCount=null", "replicaCount"),
        ("networkPolicy.enable=true", "enable"),
        ("persistence.storageClassName=fast", "storageClassName"),
        ("auth.password=a,auth.existingSecret=b", "not both"),
        ("tls.clientAuthoritySecret=ca", "needs tls.clientSecret"),
        ("auth.existingSecret=raftmq", "makes a Secret named raftmq"),
    ] {
        let (succeeded, output) = finish(&mut template(values));
        assert!(!succeeded && output.contains(cause), "{values}: {output}");
    }
}

#[test]
fn a_number_in_a_values_file_keeps_its_digits_or_is_refused() {
    for (text, works, expected) in [
        ("image: {tag: 20261231}", true, "raftmq:20261231"),
        ("image: {tag: 1.10}", false, "tag"),
        ("auth: {password: 12345678}", true, "MTIzNDU2Nzg="),
        ("auth: {password: 12345678901234567890}", false, "quote it"),
    ] {
        let (succeeded, output) = with_file(text);
        assert!(succeeded == works && output.contains(expected), "{text}: {output}");
    }
}

#[test]
fn a_value_that_is_left_blank_counts_as_empty() {
    let (succeeded, output) = with_file("podAnnotations:\nresources:\n  limits:\n");
    assert!(succeeded && output.contains("memory: 1024Mi"), "{output}");
}

#[test]
fn each_cluster_is_scraped_as_a_job_of_its_own() {
    let mut helm = template("serviceMonitor.enabled=true,fullnameOverride=mq");
    let rendered = output_of(helm.args(["--namespace", "shop"]));
    assert!(rendered.contains("replacement: raftmq/shop/mq\n"), "{rendered}");
}

#[test]
fn a_password_that_is_left_blank_is_generated() {
    let [first, second] = [(); 2].map(|()| {
        let (_, output) = with_file("auth:\n  password:\n");
        output.lines().find(|line| line.starts_with("  password:")).unwrap().to_owned()
    });
    assert_ne!(first, second);
}

#[test]
fn the_sentinel_port_is_open_in_the_pods_both_services_and_the_policy() {
    let rendered = output_of(&mut template(EVERYTHING));
    assert_eq!(rendered.matches("ort: 26379").count(), 4, "{rendered}");
    assert!(!output_of(&mut template("networkPolicy.enabled=true")).contains("26379"));
}

#[test]
fn the_console_is_open_in_the_pods_its_own_service_and_the_policy() {
    let rendered = output_of(&mut template(EVERYTHING));
    assert_eq!(rendered.matches("ort: 8379").count(), 3, "{rendered}");
    assert!(rendered.contains("RAFTMQ_CONSOLE_LISTEN") && rendered.contains("sessionAffinity"));
    assert!(!output_of(&mut template("networkPolicy.enabled=true")).contains("8379"));
}

#[test]
fn another_shard_changes_no_pod_of_the_others() {
    let [two, three] = ["shards=2", "shards=3"].map(stateful_set);
    let added = three.strip_prefix(two.trim_end()).unwrap();
    assert!(added.contains("name: raftmq-s3") && added.contains("value: shard-3"), "{added}");
}
