//! Checking each line's indentation and dash against where its field belongs.
//!
//! A parser trusts the indentation, and so fails lines later, or finds the wrong fields. This trusts
//! the names. It follows only the plain style in which nearly all configs are written.

use super::line::{Line, is_closed};
use super::schema::{self, PROVIDER, Place, ROOT, RULE};

/// Why the outline goes no further.
pub(super) enum Stop {
    /// The line has a form that is not followed here, and may be right.
    Lost,
    /// The line is wrong in this way.
    Slip(String),
}

/// The mappings that are open, from the root down.
#[derive(Default)]
pub(super) struct Outline(Vec<Mapping>);

struct Mapping {
    names: Vec<&'static str>,
    first: Mark,
    last: Mark,
    /// Whether the last field's value is still to come, on later lines.
    is_open: bool,
    /// The first dash of the last field's list.
    dash: Option<Mark>,
}

/// A field or a dash that later lines are measured against.
#[derive(Clone, Copy)]
struct Mark {
    name: &'static str,
    line: usize,
    column: usize,
}

impl Outline {
    pub(super) fn add(&mut self, line: &Line<'_>) -> Result<(), Stop> {
        let Some((name, value)) = line.field() else { return self.add_resource(line) };
        let place = self.place_of(name, line.column).ok_or(Stop::Lost)?;
        if !is_closed(value) {
            return Err(Stop::Lost);
        }
        self.0.truncate(place.depth + 1);
        let mark = Mark { name: place.name, line: line.number, column: line.column };
        match (place.is_in_list_item(), line.dash) {
            (true, Some(dash)) => self.start_item(place, mark, dash)?,
            (true, None) => self.continue_item(place, mark)?,
            (false, Some(_)) if place.name == "resources" => {
                let why = "a rule must be inside a top-level resources:, so add that line above, or remove the - if this is it";
                return slip(why.into());
            }
            (false, Some(_)) => return slip(format!("{} is not a list item; remove its -", mark.name)),
            (false, None) => self.continue_mapping(place, mark)?,
        }
        let (mut names, first) = match self.0.drain(place.depth..).next() {
            Some(mapping) => (mapping.names, mapping.first),
            None => (Vec::new(), mark),
        };
        names.push(mark.name);
        self.0.push(Mapping { names, first, last: mark, is_open: value.is_empty(), dash: None });
        Ok(())
    }

    /// Whether the next line should be an item of a rule's `resources`.
    pub(super) fn expects_resource(&self) -> bool {
        self.open_field(RULE) == Some("resources")
    }

    fn open_field(&self, depth: usize) -> Option<&'static str> {
        self.0.get(depth).filter(|mapping| mapping.is_open).map(|mapping| mapping.last.name)
    }

    fn place_of(&self, name: &str, column: usize) -> Option<Place> {
        let mut places = schema::places(name).filter(|place| self.has_room_for(*place));
        match self.0.get(ROOT) {
            // The root's field has been given already, and this is a second one.
            Some(root)
                if column == root.first.column
                    && name == "resources"
                    && root.names.contains(&"resources") =>
            {
                None
            }
            Some(root) if column > root.first.column => places.last(),
            _ => places.next(),
        }
    }

    fn has_room_for(&self, place: Place) -> bool {
        match place.depth.checked_sub(1) {
            Some(above) => self.open_field(above).is_some_and(|field| place.parents.contains(&field)),
            None => self.0.get(ROOT).is_none_or(|root| !root.names.contains(&place.name)),
        }
    }

    fn add_resource(&mut self, line: &Line<'_>) -> Result<(), Stop> {
        let is_simple = is_closed(line.content) && !line.content.starts_with(['{', '[', '-']);
        match line.dash {
            Some(dash) if is_simple && self.expects_resource() => self.0[RULE].add_dash(line.number, dash),
            _ => Err(Stop::Lost),
        }
    }

    fn start_item(&mut self, place: Place, mark: Mark, dash: usize) -> Result<(), Stop> {
        // A rule and a key each have two fields.
        if let Some(item) = self.0.drain(place.depth..).next()
            && place.depth != PROVIDER
            && matches!(item.names[..], [only] if only != mark.name)
        {
            let Mark { name, line, .. } = item.first;
            return slip(format!(
                "{} belongs in one item with {name} on line {line}; remove its -, and line the two up",
                mark.name
            ));
        }
        self.0[place.depth - 1].add_dash(mark.line, dash)
    }

    fn continue_item(&self, place: Place, mark: Mark) -> Result<(), Stop> {
        let list = self.0[place.depth - 1].last.name;
        let no_dash =
            || slip(format!("{} starts an item of the list {list}, so it needs a - before it", mark.name));
        let Some(item) = self.0.get(place.depth) else { return no_dash() };
        if place.depth == PROVIDER {
            // Two providers in one item are valid if one of them is null.
            return if mark.column == item.first.column { Err(Stop::Lost) } else { no_dash() };
        }
        if item.names.len() > 1 && item.first.name == mark.name {
            return no_dash();
        }
        item.check_sibling(mark)
    }

    fn continue_mapping(&self, place: Place, mark: Mark) -> Result<(), Stop> {
        if let Some(mapping) = self.0.get(place.depth) {
            return mapping.check_sibling(mark);
        }
        match self.0.last().map(|parent| parent.last) {
            Some(Mark { name, line, column }) if mark.column <= column => slip(format!(
                "{} is not indented enough: it belongs inside {name} on line {line}, so it must start to \
                 the right of column {}",
                mark.name,
                column + 1
            )),
            _ => Ok(()),
        }
    }
}

impl Mapping {
    fn check_sibling(&self, mark: Mark) -> Result<(), Stop> {
        if self.names.contains(&mark.name) { Err(Stop::Lost) } else { check_aligned(mark, self.first) }
    }

    fn add_dash(&mut self, line: usize, column: usize) -> Result<(), Stop> {
        let (dash, list) = (Mark { name: "the -", line, column }, self.last);
        let first = *self.dash.get_or_insert(dash);
        if first.line == line && column < list.column {
            return slip(format!(
                "the - is not indented enough: it starts an item of {} on line {}, so it must be in column \
                 {} or further right",
                list.name,
                list.line,
                list.column + 1
            ));
        }
        check_aligned(dash, first)
    }
}

fn check_aligned(mark: Mark, with: Mark) -> Result<(), Stop> {
    if mark.column == with.column {
        return Ok(());
    }
    let how = if mark.column < with.column { "is not indented enough" } else { "is indented too far" };
    slip(format!(
        "{} {how}: it starts in column {}, and must line up with {} on line {}, in column {}",
        mark.name,
        mark.column + 1,
        with.name,
        with.line,
        with.column + 1
    ))
}

fn slip(message: String) -> Result<(), Stop> {
    Err(Stop::Slip(message))
}
