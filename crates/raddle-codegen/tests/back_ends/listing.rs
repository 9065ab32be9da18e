//! Machine code as text.

use raddle_codegen::InstructionSet;
use raddle_kernel::Function;

/// The instructions of a function, each with its offset.
pub struct Listing {
    lines: Vec<(usize, String)>,
    pub spills: usize,
    set: InstructionSet,
}

fn number(text: &str) -> Option<usize> {
    usize::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

impl Listing {
    pub fn new(function: &Function, set: InstructionSet) -> Listing {
        let back_end = set.back_end().unwrap();
        let object = back_end.compile(function).unwrap();
        let spills = object.spills_in_innermost_loops;
        let text = back_end.link(&[object]).disassemble();
        let lines = text.lines().filter_map(|line| line.trim().split_once("  "));
        Listing {
            lines: lines.map(|(at, rest)| (number(at).unwrap(), rest.into())).collect(),
            spills,
            set,
        }
    }

    /// The first loop to end.
    pub fn first_loop(&self) -> Listing {
        let backward = self.lines.iter().find_map(|(at, line)| {
            let (name, operand) = line.split_once(' ')?;
            let target = match self.set {
                InstructionSet::Neon if name.starts_with("b.") => {
                    at - number(operand.strip_prefix("$-")?)?
                }
                _ => number(operand).filter(|_| name.starts_with('j'))?,
            };
            (target <= *at).then_some(target..=*at)
        });
        let range = backward.expect("a loop");
        let alignment = if self.set == InstructionSet::Neon { 16 } else { 32 };
        assert_eq!(range.start() % alignment, 0, "the loop is aligned");
        let lines = self.lines.iter().filter(|(at, _)| range.contains(at)).cloned().collect();
        Listing { lines, ..*self }
    }

    /// The mnemonics, with spaces between.
    pub fn mnemonics(&self) -> String {
        let first_words = self.lines.iter().map(|(_, line)| line.split(' ').next().unwrap());
        first_words.collect::<Vec<_>>().join(" ")
    }

    /// The mnemonics of all but moves and the return.
    pub fn work(&self) -> String {
        let is_work = |word: &&str| !word.contains("mov") && !["vzeroupper", "ret"].contains(word);
        self.mnemonics().split(' ').filter(is_work).collect::<Vec<_>>().join(" ")
    }

    pub fn count(&self, text: &str) -> usize {
        self.lines.iter().filter(|(_, line)| line.contains(text)).count()
    }
}

impl std::fmt::Display for Listing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.lines.iter().try_for_each(|(at, line)| writeln!(formatter, "{at:5x}  {line}"))
    }
}
