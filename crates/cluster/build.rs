fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["cluster.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure()
        .bytes(".")
        .build_transport(false)
        .extern_path(".raftmq.engine", "::engine::proto")
        .compile_fds(descriptors)?)
}
