use std::io::{IsTerminal, Write, stderr};

/// A count on the terminal's last line, wiped when it is dropped. Logs and pipes get none.
pub struct Progress {
    done: usize,
    total: usize,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        let progress = Self { done: 0, total };
        progress.draw();
        progress
    }

    pub fn advance(&mut self) {
        self.done += 1;
        self.draw();
    }

    fn line(&self) -> String {
        format!("asked {} of {} nodes", self.done, self.total)
    }

    fn draw(&self) {
        overwrite(&self.line());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        overwrite(&" ".repeat(self.line().len()));
    }
}

fn overwrite(line: &str) {
    if stderr().is_terminal() {
        let _ = write!(stderr(), "{line}\r");
    }
}
