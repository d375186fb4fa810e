//! Settings from files and the environment.

use std::path::Path;

use warpgrain::{CallErrorKind, Config, ResidentOptions};
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::within;

use super::*;

async fn refusal(builder: SiloBuilder, text: &str) -> String {
    match Config::from_toml(text) {
        Ok(config) => builder.config(config).start().await.expect_err(text).to_string(),
        Err(error) => error.to_string(),
    }
}

#[tokio::test]
async fn a_file_takes_the_place_of_the_programs_values() {
    let folder = tempfile::tempdir().unwrap();
    let (file, store) = (folder.path().join("silo.toml"), folder.path().join("store"));
    let text = format!(
        "\u{feff}[silo]\r\ndevice = 'CPU'\nstore = {store:?}\nmax_activations = 1\ndashboard = 0\n\
         timeout = '1min 2s'\nqueue_bytes = '1 MiB'\nfall_back_to_cpu = false\n"
    );
    std::fs::write(&file, text).unwrap();
    let silo = Silo::builder().config(Config::from_file(&file).unwrap()).grain::<Clerk>();
    let silo = silo.device(Device::Gpu(99)).max_activations(50);
    let silo = silo.resident_with::<Counter>(ResidentOptions::durable()).start().await.unwrap();

    assert!(silo.dashboard_address().is_some() && store.is_dir());
    assert!(format!("{silo:?}").contains("62s"), "{silo:?}");
    silo.grain::<Clerk>("a").note(1).await.unwrap();
    let error = silo.grain::<Clerk>("b").note(1).await.unwrap_err();
    assert!(matches!(error.kind(), CallErrorKind::TooManyActivations { limit: 1, .. }));
    silo.shutdown().await.unwrap();
}

#[tokio::test]
async fn each_mistake_is_refused_by_the_settings_name() {
    for (text, said) in [
        ("silo.timeout = 30", "`silo.timeout` is \"30\"; write a time"),
        ("silo.turn_limit = '0s'", "`silo.turn_limit` is \"0s\""),
        ("silo.threads = -1", "`silo.threads` is \"-1\""),
        ("silo.threads = 0", "`threads` is 0; choose a value from 1 to 1024"),
        ("silo.mailbox = 1.5", "`silo.mailbox` is \"1.5\""),
        ("silo.mailbox = [1]", "`silo.mailbox`"),
        ("silo.queue_bytes = 'much'", "`silo.queue_bytes` is \"much\"; write a size"),
        ("silo.step_bytes = 1", "step_bytes"),
        ("silo.device = 'tpu'", "`silo.device` is \"tpu\"; write auto"),
        ("silo.dashboard = 'nowhere'", "`dashboard` cannot listen"),
        ("silo.timeuot = '1s'", "`silo.timeuot` is no setting; [silo] has device, "),
        ("timeout = '1s'", "`timeout` is no setting; put each under [silo]"),
        ("cluster.listen = 'here'", "`cluster.listen` is \"here\""),
        ("cluster.weight = 2", "`silo.store` must be a postgres:// URL"),
        ("cluster.tls_key = 'key.pem'", "`cluster.tls_ca` is missing"),
        ("cluster.tls_ca = 'absent.pem'", "`cluster.tls_ca` cannot be read"),
        ("[cluster]\ntls_ca = 'a'\ninsecure = true", "`cluster.insecure` is true beside"),
        ("[cluster]\nlisten = '127.0.0.1:0'\nclient = true", "`cluster.listen` is for a node"),
        ("[silo]\n\nstore = postgres://me:secret@host", "line 3: "),
    ] {
        let error = refusal(Silo::builder().device(Device::Cpu), text).await;
        assert!(error.contains(said) && !error.contains("secret"), "{text}: {error}");
    }
    let error = refusal(Silo::builder().tagged_checkpoints(), "silo.checkpoint_every = '1s'").await;
    assert!(error.contains("`silo.checkpoint_every` would undo"), "{error}");
    assert!(Config::from_file("absent.toml").unwrap_err().to_string().starts_with("absent.toml: "));
    #[cfg(unix)]
    assert!(Config::from_file("/dev/zero").unwrap_err().to_string().contains("over 1 MiB"));
}

#[test]
fn the_page_of_settings_lists_each() {
    let page = include_str!("../../../docs/settings.md");
    for section in ["silo", "cluster"] {
        let refusal = Config::from_toml(&format!("{section}.unknown = 1")).unwrap_err().to_string();
        let (_, names) = refusal.split_once("] has ").unwrap();
        for name in names.split(", ") {
            assert!(page.contains(&format!("`{name}`")), "{name}");
        }
    }
}

#[test]
fn it_can_be_part_of_a_programs_own_settings() {
    #[derive(Debug, serde::Deserialize)]
    struct Own {
        warpgrain: Config,
    }
    let read =
        |silo| serde_json::from_str::<Own>(&format!(r#"{{"warpgrain": {{"silo": {silo}}}}}"#));
    let own = read(r#"{"store": "postgres://me:secret@host", "threads": 2, "timeout": null}"#);
    assert_eq!(
        format!("{:?}", own.unwrap().warpgrain),
        r#"Config(["silo.store", "silo.threads"])"#
    );
    assert!(read(r#"{"threads": "two"}"#).unwrap_err().to_string().contains("`silo.threads`"));
}

#[test]
fn the_environment_comes_after_the_file() {
    let Some(case) = given_directory() else {
        let foreign = "WARPGRAIN_CLUSTER_PORT=tcp WARPGRAIN_SILO_THREADS= WARPGRAIN_OTHER_THING=1";
        pass_again(Path::new("good"), &format!("export WARPGRAIN_SILO_TIMEOUT=7s {foreign};"));
        return pass_again(Path::new("bad"), "export WARPGRAIN_SILO_MAILBOX=many;");
    };
    let config = Config::from_toml("[silo]\ntimeout = '1s'\ndevice = 'cpu'").unwrap().with_env();
    if case == Path::new("bad") {
        let error = config.unwrap_err();
        assert_eq!(error.setting(), Some("silo.mailbox"));
        return assert!(error.to_string().starts_with("WARPGRAIN_SILO_MAILBOX: "), "{error}");
    }
    within(60, || async {
        let silo = Silo::builder().config(config.unwrap()).start().await.unwrap();
        assert!(format!("{silo:?}").contains("timeout: 7s"), "{silo:?}");
    });
}

#[test]
fn the_variables_of_kubernetes_services_are_no_settings() {
    let Some(case) = given_directory() else {
        let mut variables = String::new();
        for service in ["CLUSTER", "CLUSTER_RW", "SILO_DASHBOARD", "SILO_0_PORT"] {
            for variable in [
                "SERVICE_HOST=127.0.0.1",
                "SERVICE_PORT=5432",
                "SERVICE_PORT_MY_SQL=5432",
                "PORT=tcp://127.0.0.1:5432",
                "PORT_5432_TCP=tcp://127.0.0.1:5432",
                "PORT_5432_TCP_PROTO=tcp",
                "PORT_53_UDP_PORT=53",
                "PORT_9_SCTP_ADDR=127.0.0.1",
            ] {
                variables += &format!(" WARPGRAIN_{service}_{variable}");
            }
        }
        pass_again(Path::new("foreign"), &format!("export {variables};"));
        return pass_again(Path::new("mistaken"), "export WARPGRAIN_SILO_DASHBOARD_PORT=8080;");
    };
    match Config::from_env() {
        Ok(config) => {
            assert_eq!((&*format!("{config:?}"), &*case), ("Config([])", Path::new("foreign")))
        }
        Err(error) => assert_eq!(error.setting(), Some("silo.dashboard_port")),
    }
}

#[test]
fn what_names_a_database_never_becomes_a_directory() {
    let Some(folder) = given_directory() else {
        return pass_again(tempfile::tempdir().unwrap().path(), "");
    };
    std::env::set_current_dir(&folder).unwrap();
    within(60, || async {
        let silo = || Silo::builder().device(Device::Cpu);
        for store in [
            "host=127.0.0.1 password=secret dbname=app colour=red",
            "Host=127.0.0.1;Password=secret;Database=app",
            "postgres:/me:secret@127.0.0.1/app",
            "me:secret@127.0.0.1/app",
            "jdbc:postgresql://127.0.0.1/app?password=secret",
        ] {
            let error = refusal(silo(), &format!("silo.store = '{store}'")).await;
            assert!(!error.contains("secret"), "{error}");
            let error = warpgrain::store::DiskStore::open(store).unwrap_err().to_string();
            assert!(error.contains("./") && !error.contains("secret"), "{error}");
        }
        assert_eq!(std::fs::read_dir(".").unwrap().count(), 0);

        for store in ["./colour=red", "data/year=2026", "me@work"] {
            let config = Config::from_toml(&format!("silo.store = '{store}'")).unwrap();
            silo().config(config).start().await.unwrap().shutdown().await.unwrap();
            assert!(Path::new(store).is_dir());
        }
        // What is stored under such a name is not left behind.
        let error = refusal(silo(), "silo.store = 'colour=red'").await;
        assert!(error.contains("a directory of that name"), "{error}");
    });
}
