//! `veilgate detach`: stops enforcement, which otherwise outlives the gateway.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> anyhow::Result<()> {
    let devices = veilgate_datapath::detach()?;
    if devices.is_empty() {
        println!("nothing was attached");
    }
    for device in devices {
        println!("detached from {}", device.escape_debug());
    }
    Ok(())
}
