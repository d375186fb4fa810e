//! Every setting that a [`Config`](super::Config) can hold.

use std::net::SocketAddr;
use std::time::Duration;

use warpgrain_bridge::Device;

use super::values;
use crate::error::ConfigError;

macro_rules! settings {
    ($($section:ident { $($name:ident: $type:ty = $parse:ident,)* })*) => {
        pub const SECTIONS: &[&str] = &[$(stringify!($section)),*];
        const NAMES: &[&str] = &[$($(concat!(stringify!($section), ".", stringify!($name)),)*)*];

        #[derive(Clone, Default)]
        pub struct Settings {
            $($(pub $name: Option<$type>,)*)*
        }

        impl Settings {
            pub fn set(&mut self, setting: &str, text: &str) -> Result<(), ConfigError> {
                let refusal = |wanted: &str| {
                    ConfigError::of_setting(setting, format!("is {text:?}; write {wanted}"))
                };
                match setting {
                    $($(concat!(stringify!($section), ".", stringify!($name)) => {
                        self.$name = Some(values::$parse(text.trim()).map_err(refusal)?);
                    })*)*
                    _ => return Err(unknown(setting)),
                }
                Ok(())
            }

            /// The names of those that have a value.
            pub fn given(&self) -> Vec<&'static str> {
                let given = [$($(self.$name.is_some(),)*)*];
                NAMES.iter().zip(given).filter_map(|(name, given)| given.then_some(*name)).collect()
            }
        }
    };
}

settings! {
    silo {
        device: Device = device,
        store: String = text,
        timeout: Duration = duration,
        stall_timeout: Duration = duration,
        turn_limit: Duration = duration,
        threads: u32 = count,
        mailbox: u32 = count,
        max_interleaved: u32 = count,
        max_activations: u32 = count,
        max_timers: u32 = count,
        queue_bytes: usize = bytes,
        spill_bytes: usize = bytes,
        outbox_bytes: usize = bytes,
        dead_letter_bytes: usize = bytes,
        step_bytes: usize = bytes,
        checkpoint_every: Duration = duration,
        fall_back_to_cpu: bool = switch,
        metrics_every: Duration = duration,
        prometheus: String = text,
        dashboard: String = text,
    }
    cluster {
        listen: SocketAddr = address,
        advertise: String = text,
        client: bool = switch,
        name: String = text,
        tls_ca: String = text,
        tls_certificate: String = text,
        tls_key: String = text,
        tls_server_name: String = text,
        insecure: bool = switch,
        weight: u32 = count,
        resident_weight: u32 = count,
        residents_on_cpu: bool = switch,
        lease: Duration = duration,
    }
}

fn unknown(setting: &str) -> ConfigError {
    let section = setting.split_once('.').map_or("", |(section, _)| section);
    let names = NAMES.iter().filter_map(|name| name.strip_prefix(section)?.strip_prefix('.'));
    let advice = match names.collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "put each under [silo] or [cluster]".to_owned(),
        names => format!("[{section}] has {names}"),
    };
    ConfigError::of_setting(setting, format!("is no setting; {advice}"))
}

/// Lets a builder take a value that may be absent.
pub(crate) trait Maybe: Sized {
    fn maybe<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}
