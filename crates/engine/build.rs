fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/engine.proto");
    let descriptors = protox::compile(["engine.proto"], ["proto"])?;
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(descriptors)?)
}
