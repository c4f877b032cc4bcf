//! Search as you type, on the window's own thread: `cargo run --release`, in this folder.

mod host;
mod search;

use std::rc::Rc;

use eframe::egui::{CentralPanel, Context, ProgressBar, ScrollArea, TextEdit, TextStyle, Ui, ViewportBuilder};
use fiberize::Executor;
use fiberize::compute::Latest;

use search::{Found, LINES, sample_text, search};

struct Finder {
    executor: Executor,
    search: Latest<(), String, Found>,
    text: Rc<str>,
    query: String,
}

impl Finder {
    fn new(context: &Context) -> Self {
        // A cursor that blinks would keep an idle window painting.
        context.all_styles_mut(|style| style.visuals.text_cursor.blink = false);
        let executor = host::new_executor(context);
        let search = Latest::new(executor.spawner()).with_key().with_progress();
        Self { executor, search, text: sample_text().into(), query: String::new() }
    }

    fn show(&self, found: &Found, ui: &mut Ui) {
        let label = format!("{} of {LINES} lines", found.lines.len());
        ui.add(ProgressBar::new(found.bytes_searched as f32 / self.text.len() as f32).text(label));
        let height = ui.text_style_height(&TextStyle::Monospace);
        ScrollArea::vertical().auto_shrink(false).show_rows(ui, height, found.lines.len(), |ui, rows| {
            for (number, place) in &found.lines[rows] {
                ui.monospace(format!("{number:>7}  {}", self.text[place.clone()].trim_end()));
            }
        });
    }
}

impl eframe::App for Finder {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        CentralPanel::default().show(ui, |ui| {
            let field = ui.add(TextEdit::singleline(&mut self.query).hint_text("Search").desired_width(f32::INFINITY));
            if ui.memory(|memory| memory.focused().is_none()) {
                field.request_focus();
            }
            self.search
                .start_if_changed(self.query.clone(), |query, found| search(self.text.clone(), query.clone(), found));
            host::run_fibers(&mut self.executor, ui.ctx());
            if self.search.try_join().is_some() {
                println!("{:?} is in {} lines", self.query, self.search.progress().with(|found| found.lines.len()));
            }
            self.search.progress().with(|found| self.show(found, ui));
        });
    }
}

fn main() -> eframe::Result {
    let viewport = ViewportBuilder::default().with_inner_size([560.0, 320.0]);
    let options = eframe::NativeOptions { viewport, ..Default::default() };
    eframe::run_native("Finder", options, Box::new(|setup| Ok(Box::new(Finder::new(&setup.egui_ctx)))))
}
