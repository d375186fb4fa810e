//! When a sample that serves stops.

use std::io;

/// Ends at SIGTERM or Ctrl-C, which from now on do not end the process.
pub(crate) fn stop_signal(at_eof: bool) -> io::Result<impl Future<Output = ()>> {
    let signalled = signalled()?;
    let (reading, input) = tokio::sync::oneshot::channel::<()>();
    if at_eof {
        std::thread::spawn(move || {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            _ = reading.send(());
        });
    }
    Ok(async move {
        tokio::select! {
            () = signalled => {}
            Ok(()) = input => {}
        }
    })
}

#[cfg(unix)]
fn signalled() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn signalled() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
