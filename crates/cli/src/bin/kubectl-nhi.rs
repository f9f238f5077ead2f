//! The same program, under the name that makes it `kubectl nhi`.

fn main() -> std::process::ExitCode {
    nhiguard::main()
}
