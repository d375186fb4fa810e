//! The `--dashboard` option of the samples that run for a while.

use warpgrain::{Silo, SiloBuilder, StartError};

/// Whether and where to serve the dashboard.
#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "dashboard-options")]
pub struct Args {
    /// Serve the dashboard on this port of the loopback interface, or on HOST:PORT
    #[arg(long, value_name = "ADDR")]
    pub dashboard: Option<String>,
}

impl Args {
    /// Starts the silo, and says where its dashboard is.
    pub async fn start(&self, silo: SiloBuilder) -> Result<Silo, StartError> {
        let silo = self.dashboard.iter().fold(silo, SiloBuilder::dashboard).start().await?;
        if let Some(address) = silo.dashboard_address() {
            eprintln!("dashboard: http://{address}/");
        }
        Ok(silo)
    }
}
