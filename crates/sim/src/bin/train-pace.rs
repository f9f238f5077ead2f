//! Trains the pace classifier and prints its weights: `make pace`.

use nhiguard_sim::people;

fn main() -> serde_json::Result<()> {
    let model = people::train();
    eprintln!("accuracy on fresh made-up examples: {:.3}", people::accuracy(&model));
    serde_json::to_writer(std::io::stdout(), &model)
}
