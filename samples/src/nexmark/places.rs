//! What `--from` and `--to` name: a file, a subject of NATS, or a topic of Kafka.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use warpgrain::NamedStream;
use warpgrain::job::{self, Job, Route, Writing};

use super::Record;

pub enum Place {
    File(PathBuf),
    #[cfg(feature = "nats")]
    Nats(job::async_nats::Client, String),
    #[cfg(feature = "kafka")]
    Kafka(job::rdkafka::ClientConfig, String),
}

impl Place {
    pub async fn open(place: &Path) -> Result<Self> {
        let Some((scheme, rest)) = place.to_str().and_then(|place| place.split_once("://")) else {
            return Ok(Self::File(place.to_owned()));
        };
        // No error has the URL, which may have a password.
        let parts =
            rest.split_once('/').filter(|(servers, name)| !servers.is_empty() && !name.is_empty());
        let parts = parts.with_context(|| {
            format!("write {scheme}://HOST:PORT/NAME, with the name of a subject or a topic")
        });
        match scheme {
            #[cfg(feature = "nats")]
            "nats" => {
                let (server, subject) = parts?;
                Ok(Self::Nats(connect(server).await?, subject.to_owned()))
            }
            #[cfg(feature = "kafka")]
            "kafka" => {
                let ((servers, topic), mut config) = (parts?, job::rdkafka::ClientConfig::new());
                config.set("bootstrap.servers", servers);
                Ok(Self::Kafka(config, topic.to_owned()))
            }
            _ if ["nats", "kafka"].contains(&scheme) => {
                parts.and_then(|_| bail!("build the samples with `--features {scheme}`"))
            }
            _ => bail!(
                "{scheme}:// is not known; give a file of JSON Lines, a nats:// URL or a kafka:// URL"
            ),
        }
    }

    #[cfg_attr(not(any(feature = "nats", feature = "kafka")), expect(unused_variables))]
    pub fn job(self, route: fn(Record, &mut Route), is_bounded: bool) -> Job<Record> {
        match self {
            Self::File(path) => Job::new(super::JOB, job::JsonLinesSource::new(path), route),
            #[cfg(feature = "nats")]
            Self::Nats(client, subjects) => {
                let source = job::NatsSource::new(client, subjects.split(','));
                Job::new(super::JOB, if is_bounded { source.bounded() } else { source }, route)
            }
            #[cfg(feature = "kafka")]
            Self::Kafka(config, topic) => {
                let source = job::KafkaSource::new(config, topic);
                Job::new(super::JOB, if is_bounded { source.bounded() } else { source }, route)
            }
        }
    }

    pub async fn write<Row: Serialize + Send + 'static>(
        self,
        rows: NamedStream<Row>,
    ) -> Result<Writing> {
        Ok(match self {
            Self::File(path) => rows.write_to(job::JsonLinesSink::new(path)).await?,
            #[cfg(feature = "nats")]
            Self::Nats(client, subject) => {
                rows.write_to(job::NatsSink::new(client, subject)).await?
            }
            #[cfg(feature = "kafka")]
            Self::Kafka(config, topic) => rows.write_to(job::KafkaSink::new(config, topic)).await?,
        })
    }
}

/// Takes `HOST:PORT`, after `USER:PASSWORD@` or `TOKEN@` if the server needs those.
#[cfg(feature = "nats")]
async fn connect(server: &str) -> Result<job::async_nats::Client> {
    let (login, address) = server.rsplit_once('@').unwrap_or(("", server));
    let text = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
    let options = job::async_nats::ConnectOptions::new();
    let options = match login.split_once(':') {
        Some((user, password)) => options.user_and_password(text(user), text(password)),
        None if login.is_empty() => options,
        None => options.token(text(login)),
    };
    options.connect(address).await.with_context(|| format!("nats://{address}"))
}
