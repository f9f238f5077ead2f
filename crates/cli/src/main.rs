fn main() -> std::process::ExitCode {
    nhiguard::main()
}
