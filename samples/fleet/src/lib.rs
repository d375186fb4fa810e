//! The grains of the `monitor` sample, and a generated fleet for them to watch.
//!
//! A [`Site`], which is a host grain, publishes readings to a topic. Each goes to the [`Detector`] of
//! its series, on the device, which answers with a score. A detector publishes what stands out to
//! another topic, and so to the [`Alarm`], which is a host grain again.

mod detector;
mod feed;
mod sites;

pub use detector::{Alert, Detector};
pub use feed::{go_on, size_for, watch};
pub use sites::{Alarm, Site};
use warpgrain::{Silo, Subscriber, Subscription, TopicError};

/// Connects sites to detectors, and detectors to the alarm, for as long as the result lives.
pub async fn connect(silo: &Silo) -> Result<[Subscription; 2], TopicError> {
    Ok([
        silo.subscribe(&detector::READINGS, Subscriber::keyed(Detector::OBSERVE)).await?,
        silo.subscribe(&detector::ALERTS, Subscriber::grain(Alarm::RAISE, 0)).await?,
    ])
}
