fn main() -> std::process::ExitCode {
    rbuild::ninja::main()
}
