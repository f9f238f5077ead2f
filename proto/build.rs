use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=nhiguard");
    // Reflection describes only what other programs may call.
    let public = protox::compile(["nhiguard/v1/trust.proto"], ["."])?;
    std::fs::write(std::env::var("OUT_DIR")? + "/trust.bin", public.encode_to_vec())?;
    let all =
        protox::compile(["nhiguard/v1/query.proto", "nhiguard/v1/score.proto", "nhiguard/v1/trust.proto"], ["."])?;
    Ok(tonic_prost_build::configure().compile_fds(all)?)
}
