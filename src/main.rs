fn main() -> std::process::ExitCode {
    kernelseal::run(std::env::args_os())
}
