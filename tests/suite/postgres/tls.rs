//! TLS to the database, with certificates as people make them.

use std::fs;
use std::path::Path;
use std::process::Command;

use warpgrain::store::{PostgresStore, Store};
use warpgrain_tests::postgres::{self, Certificates, Postgres};
use warpgrain_tests::{DEADLINE_SECONDS, within};

use super::store::put;

/// Restarts the server with these PEM files.
fn serve(server: &Postgres, files: &[(&str, &Path)]) {
    server.crash().unwrap();
    for (name, file) in files {
        let path = server.put(name, &fs::read(file).unwrap()).unwrap();
        server.configure(&format!("ssl_{name}_file = '{}'", path.display())).unwrap();
    }
    server.configure("ssl = on").unwrap();
    server.resume().unwrap();
}

fn openssl(folder: &Path, arguments: &str) {
    let output = Command::new("openssl").current_dir(folder).args(arguments.split(' ')).output();
    let output = output.expect("openssl, which comes with PostgreSQL's packages");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

const NEW_KEY: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out";

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_verifies_both_sides() {
    within(DEADLINE_SECONDS, || async {
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let [own, login, stranger] = [(0, "127.0.0.1"), (1, "warpgrain"), (2, "127.0.0.1")]
            .map(|(folder, name)| Certificates::create(folders[folder].path(), name).unwrap());
        let server = Postgres::start().unwrap();
        server.put("data/pg_hba.conf", b"hostssl all all 127.0.0.1/32 cert").unwrap();
        serve(&server, &[("cert", &own.certificate), ("key", &own.key), ("ca", &login.ca)]);

        let connect = async |trusted: &Certificates, shown: &Certificates| {
            let [ca, certificate, key] =
                [&trusted.ca, &shown.certificate, &shown.key].map(|it| it.display());
            let url =
                format!("{}?sslrootcert={ca}&sslcert={certificate}&sslkey={key}", server.url());
            PostgresStore::connect(&url).await
        };
        connect(&own, &login).await.unwrap().commit(put(b"k", b"v")).await.unwrap();
        let untrusted = connect(&stranger, &login).await.unwrap_err().to_string();
        assert!(untrusted.contains("invalid peer certificate"), "{untrusted}");
        assert!(connect(&own, &stranger).await.is_err());
        assert!(PostgresStore::connect(&server.url()).await.is_err());
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_login_is_bound_to_its_channel() {
    within(DEADLINE_SECONDS, || async {
        let folder = tempfile::tempdir().unwrap();
        let own = Certificates::create(folder.path(), "127.0.0.1").unwrap();
        let server = Postgres::start().unwrap();
        serve(&server, &[("cert", &own.certificate), ("key", &own.key)]);
        let url =
            format!("{}?channel_binding=require&sslrootcert={}", server.url(), own.ca.display());
        let by_md5 = PostgresStore::connect(&url).await.unwrap_err().to_string();

        let scram = "SET password_encryption = 'scram-sha-256'; ALTER ROLE warpgrain PASSWORD";
        let scram = format!("{scram} '{}'", server.password());
        postgres::session(&server.url()).await.batch_execute(&scram).await.unwrap();
        PostgresStore::connect(&url).await.unwrap().commit(put(b"k", b"v")).await.unwrap();
        assert!(by_md5.contains("scram-sha-256"), "{by_md5}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_certificate_is_accepted_or_told_what_it_lacks() {
    within(DEADLINE_SECONDS, || async {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        fs::write(folder.join("named"), "subjectAltName=IP:127.0.0.1\nbasicConstraints=CA:TRUE")
            .unwrap();
        let self_signed = "req -x509 -key key -subj /CN=127.0.0.1";
        for arguments in [
            format!("{NEW_KEY} key"),
            format!("{NEW_KEY} ca.key"),
            "req -new -key key -subj /CN=127.0.0.1 -out request".to_owned(),
            "x509 -req -in request -signkey key -days 0 -extfile named -out expired".to_owned(),
            "x509 -req -in request -signkey key -extfile named -out own".to_owned(),
            "x509 -req -in request -signkey ca.key -extfile named -out namesake".to_owned(),
            format!("{self_signed} -out nameless"),
            format!("{self_signed} -addext subjectAltName=DNS:db.example -out misnamed"),
            "req -x509 -key ca.key -subj /CN=authority -out ca".to_owned(),
            "x509 -req -in request -CA ca -CAkey ca.key -CAcreateserial -out version-1".to_owned(),
        ] {
            openssl(folder, &arguments);
        }
        let (server, mut wrong) = (Postgres::start().unwrap(), Vec::new());
        for (shown, trusted, said) in [
            ("own", "own", "accepted"),
            ("own", "namesake", "give `sslrootcert` that very certificate"),
            ("nameless", "nameless", "subjectAltName"),
            ("misnamed", "misnamed", "db.example"),
            ("version-1", "ca", "subjectAltName"),
            ("expired", "expired", "renew"),
        ] {
            serve(&server, &[("cert", &folder.join(shown)), ("key", &folder.join("key"))]);
            if shown == "expired" {
                // It is valid for the second in which it was made.
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            let url = format!("{}?sslrootcert={}", server.url(), folder.join(trusted).display());
            let outcome = PostgresStore::connect(&url).await;
            let outcome = outcome.map_or_else(|error| error.to_string(), |_| "accepted".into());
            if !outcome.contains(said) || outcome.contains("sslmode=disable") {
                wrong.push((shown, trusted, outcome));
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_version_1_certificate_logs_in() {
    within(DEADLINE_SECONDS, || async {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let own = Certificates::create(folder, "127.0.0.1").unwrap();
        for arguments in [
            &format!("{NEW_KEY} key"),
            &format!("{NEW_KEY} ca.key"),
            "req -x509 -key ca.key -subj /CN=authority -out ca",
            "req -new -key key -subj /CN=warpgrain -out request",
            "x509 -req -in request -CA ca -CAkey ca.key -CAcreateserial -out login",
        ] {
            openssl(folder, arguments);
        }
        let server = Postgres::start().unwrap();
        server.put("data/pg_hba.conf", b"hostssl all all 127.0.0.1/32 cert").unwrap();
        serve(
            &server,
            &[("cert", &own.certificate), ("key", &own.key), ("ca", &folder.join("ca"))],
        );
        let folder = folder.display();
        let files =
            format!("sslrootcert={folder}/ca.pem&sslcert={folder}/login&sslkey={folder}/key");
        let store = PostgresStore::connect(&format!("{}?{files}", server.url())).await.unwrap();
        store.commit(put(b"k", b"v")).await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_revoked_certificate_is_refused() {
    within(DEADLINE_SECONDS, || async {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let settings = "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ncrlnumber=number\n\
            certificate=ca\nprivate_key=ca.key\ndefault_md=sha256\ndefault_crl_days=1\n";
        let named = "subjectAltName=IP:127.0.0.1";
        for (name, text) in
            [("settings", settings), ("named", named), ("index", ""), ("number", "01")]
        {
            fs::write(folder.join(name), text).unwrap();
        }
        for arguments in [
            &format!("{NEW_KEY} key"),
            &format!("{NEW_KEY} ca.key"),
            "req -x509 -key ca.key -subj /CN=authority -out ca",
            "req -new -key key -subj /CN=127.0.0.1 -out request",
            "x509 -req -in request -CA ca -CAkey ca.key -CAcreateserial -extfile named -out own",
            "ca -config settings -gencrl -out before",
            "ca -config settings -revoke own",
            "ca -config settings -gencrl -out after",
        ] {
            openssl(folder, arguments);
        }
        let server = Postgres::start().unwrap();
        serve(&server, &[("cert", &folder.join("own")), ("key", &folder.join("key"))]);
        let folder = folder.display();
        let url =
            format!("{}?ssl_max_protocol_version=TLSv1.2&sslrootcert={folder}/ca", server.url());
        PostgresStore::connect(&format!("{url}&sslcrl={folder}/before")).await.unwrap();
        let error =
            PostgresStore::connect(&format!("{url}&sslcrl={folder}/after")).await.unwrap_err();
        assert!(error.to_string().contains("Revoked"), "{error}");
    });
}
