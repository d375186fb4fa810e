//! The URLs and connection strings that psql takes.

use std::path::Path;

use warpgrain::store::{PostgresStore, Store};
use warpgrain_tests::postgres::{self, Postgres};
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::{DEADLINE_SECONDS, within};

use super::store::{put, value};

#[test]
#[ignore = "needs PostgreSQL"]
fn what_psql_takes_leads_to_the_same_records() {
    within(DEADLINE_SECONDS, || async {
        let server = Postgres::start().unwrap();
        let (folder, port) = (server.directory().to_str().unwrap(), server.address().port());
        server.crash().unwrap();
        server.configure(&format!("unix_socket_directories = '{folder}'")).unwrap();
        server.resume().unwrap();
        let (url, password) = (server.url(), server.password());
        PostgresStore::connect(&url).await.unwrap().commit(put(b"k", b"v")).await.unwrap();
        let odd = r#"CREATE ROLE "me@work" LOGIN SUPERUSER PASSWORD 'it''s a:\b'"#;
        postgres::session(&url).await.batch_execute(odd).await.unwrap();
        let passwords =
            format!("# ours\n*:1:*:*:wrong\n127.0.0.1:{port}:*:me@work:it's a\\:\\\\b\n");
        let passwords = server.put("passwords", passwords.as_bytes()).unwrap();

        let (login, place) =
            (format!("warpgrain:{password}"), format!("127.0.0.1:{port}/postgres"));
        let mut refused = Vec::new();
        for text in [
            format!("{url}?target_session_attrs=primary"),
            format!("{url}?target_session_attrs=prefer-standby&load_balance_hosts=random"),
            format!("{url}?gssencmode=disable&sslcompression=0&sslsni=1&krbsrvname=postgres"),
            format!("{url}?client_encoding=LATIN1&fallback_application_name=shop&sslmode="),
            format!(
                "{url}?keepalives_count=3&keepalives_idle=30&tcp_user_timeout=0&connect_timeout=0"
            ),
            format!("{url}?options=-c%20work_mem%3D8MB&ssl_min_protocol_version=TLSv1.2"),
            format!("postgres://{login}@/postgres?host={folder}&port={port}&sslmode=require"),
            format!(
                "postgres://{login}@{}:{port}/postgres?sslmode=verify-full",
                folder.replace('/', "%2F")
            ),
            format!("postgres://{login}@127.0.0.1/postgres?port={port}"),
            format!(
                "postgresql:///postgres?host={folder},127.0.0.1&port={port}&user=warpgrain&password={password}"
            ),
            format!("postgres://{place}?user=me@work&passfile={}", passwords.display()),
            format!(
                "host=127.0.0.1 port={port} user=warpgrain password={password} dbname=postgres"
            ),
            format!(
                r" hostaddr = 127.0.0.1 port={port} user=me@work password='it\'s a:\\b' dbname=postgres"
            ),
        ] {
            match PostgresStore::connect(&text).await {
                Ok(store) => assert_eq!(value(&store, b"k").await, Some(b"v".into()), "{text}"),
                Err(error) => refused.push((text, error)),
            }
        }
        assert!(refused.is_empty(), "{refused:#?}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_service_or_the_environment_names_the_server() {
    if given_directory().is_some() {
        return within(DEADLINE_SECONDS, || async {
            let store = PostgresStore::connect("postgres://").await.unwrap();
            store.commit(put(b"k", b"v")).await.unwrap();
            let same = PostgresStore::connect("service=shop user=warpgrain").await.unwrap();
            assert_eq!(value(&same, b"k").await, Some(b"v".into()));
            let error = PostgresStore::connect("service=absent").await.unwrap_err().to_string();
            assert!(error.contains("`absent`"), "{error}");
        });
    }
    let server = Postgres::start().unwrap();
    let (port, password) = (server.address().port(), server.password());
    let services = format!(
        "[other]\ncolour=red\n[shop]\n# ours\nhost=127.0.0.1\nport={port}\nuser=else\ndbname=postgres\n"
    );
    let services = server.put("services", services.as_bytes()).unwrap();
    let setup = format!(
        "export PGHOST=127.0.0.1 PGPORT={port} PGUSER=warpgrain PGDATABASE=postgres \
         PGPASSWORD={password} PGSERVICEFILE={};",
        services.display()
    );
    pass_again(Path::new("child"), &setup);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_bad_url_is_refused_with_its_cause_and_without_its_password() {
    within(DEADLINE_SECONDS, || async {
        let url = postgres::url();
        let (login, place) = url.split_once('@').unwrap();
        for (url, cause) in [
            (format!("mysql://u:hush@{place}"), "must look like postgres://"),
            (format!("postgres://warpgrain:hush@{place}"), "password authentication failed"),
            (format!("postgres://warpgrain:a?hush@{place}"), "%3F"),
            (
                format!("{login}@{}", place.replace("/postgres", "/absent")),
                "\"absent\" does not exist",
            ),
            (format!("{url}&cluster="), "`cluster` of 1 to 128 bytes"),
            (format!("{url}&pool_size=0"), "`pool_size` from 1"),
            (format!("{url}&colour=red"), "unknown option `colour`"),
            (format!("{url}&target_session_attrs=standby"), "only a primary"),
            (format!("{url}&gssencmode=require"), "`gssencmode`"),
            (format!("{url}&port=1,2"), "2 ports for 1 host"),
            (format!("{url}&connect_timeout=soon"), "`connect_timeout`"),
            (format!("postgres://warpgrain:a@hush@{place}"), "password authentication failed"),
            ("password=quite hush".to_owned(), "must look like postgres://"),
            ("password='hush".to_owned(), "quote"),
            (format!("{url}&sslmode=yes"), "`sslmode`"),
            (format!("{url}&sslmode=require"), "sslmode=disable"),
            (format!("{url}&sslrootcert=absent.pem"), "absent.pem"),
            (format!("{url}&sslkey=key.pem"), "both `sslcert` and `sslkey`"),
        ] {
            let error = PostgresStore::connect(&url).await.unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hush"), "{cause}: {error}");
        }
    });
}
