fn main() -> std::process::ExitCode {
    rbuild::rbuild::main()
}
