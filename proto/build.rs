use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=nhiguard");
    // Reflection describes only what other programs may call.
    let public = protox::compile(["nhiguard/v1/trust.proto"], ["."])?;
    std::fs::write(std::env::var("OUT_DIR")? + "/trust.bin", public.encode_to_vec())?;
    let all =
        protox::compile(["import", "query", "score", "trust"].map(|name| format!("nhiguard/v1/{name}.proto")), ["."])?;
    // Inline, it would triple what a list of empty subjects takes to decode.
    Ok(tonic_prost_build::configure().boxed(".nhiguard.v1.Subject.request").compile_fds(all)?)
}
