//! The BPF loader, its maps and packet release.
