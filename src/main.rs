fn main() -> std::process::ExitCode {
    nodenet::main()
}
