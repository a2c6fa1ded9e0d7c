/// Evaluation makes many small values, and the system's allocator took a fifth of our time over them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    git_ubx::cli::main()
}
