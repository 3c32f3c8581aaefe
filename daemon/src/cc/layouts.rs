//! The layouts of C++ classes, from an object's debug information.

use gimli::{AttributeValue, DebuggingInformationEntry, EndianSlice, EntriesTreeNode, LittleEndian, UnitRef};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

use crate::hash::{self, Hash};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = DebuggingInformationEntry<Bytes<'a>>;

const DEEPEST: usize = 64;

/// Of a class that is no template's, and that other units can name.
#[derive(PartialEq, Eq)]
pub struct Layout {
    pub name: String,
    pub size: u64,
    /// Of each member's name, place and kind.
    pub members: Hash,
}

/// In an object, references between sections are not yet filled in.
fn relocated(file: &object::File, name: &str) -> Option<Vec<u8>> {
    let Some(section) = file.section_by_name(name) else { return Some(Vec::new()) };
    let mut bytes = section.uncompressed_data().ok()?.into_owned();
    for (offset, relocation) in
        section.relocations().filter(|(_, relocation)| relocation.kind() == RelocationKind::Absolute)
    {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let place = bytes.get_mut(offset as usize..)?.get_mut(..usize::from(relocation.size() / 8).min(8))?;
        let mut implicit = [0; 8];
        if relocation.has_implicit_addend() {
            implicit[..place.len()].copy_from_slice(place);
        }
        let value = file
            .symbol_by_index(index)
            .ok()?
            .address()
            .wrapping_add_signed(relocation.addend())
            .wrapping_add(u64::from_le_bytes(implicit));
        place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
    }
    Some(bytes)
}

fn number(entry: &Entry, attribute: gimli::DwAt) -> Option<u64> {
    entry.attr(attribute)?.udata_value()
}

struct Reader<'a> {
    unit: UnitRef<'a, Bytes<'a>>,
    layouts: Vec<Layout>,
}

impl<'a> Reader<'a> {
    fn name(&self, entry: &Entry<'a>) -> Option<&'a str> {
        self.unit.attr_string(entry.attr_value(gimli::DW_AT_name)?).ok()?.to_string().ok()
    }

    /// Tells numbers apart by their encoding and size, and nothing else, since compilers name types differently.
    fn kind(&self, member: &Entry<'a>) -> u64 {
        let referred = |entry: &Entry<'a>| match entry.attr_value(gimli::DW_AT_type)? {
            AttributeValue::UnitRef(offset) => self.unit.entry(offset).ok(),
            _ => None,
        };
        let is_alias = |entry: &Entry| {
            matches!(
                entry.tag(),
                gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type
            )
        };
        let real =
            std::iter::successors(referred(member), referred).take(DEEPEST).find(|entry| !is_alias(entry));
        real.filter(|real| real.tag() == gimli::DW_TAG_base_type).map_or(0, |real| {
            let is_real_number =
                real.attr_value(gimli::DW_AT_encoding) == Some(AttributeValue::Encoding(gimli::DW_ATE_float));
            number(&real, gimli::DW_AT_byte_size).unwrap_or(0) << 1 | u64::from(is_real_number)
        })
    }

    /// Gives the hash of the node's own members.
    fn walk(
        &mut self,
        node: EntriesTreeNode<'_, '_, Bytes<'a>>,
        scope: &mut Vec<&'a str>,
    ) -> gimli::Result<Hash> {
        let (mut children, mut members) = (node.children(), 0);
        while let Some(child) = children.next()? {
            let (entry, tag) = (child.entry(), child.entry().tag());
            let is_class = matches!(
                tag,
                gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type
            );
            if tag == gimli::DW_TAG_member
                && !entry.has_attr(gimli::DW_AT_declaration)
                && !entry.has_attr(gimli::DW_AT_artificial)
            {
                // Versions of DWARF place a bit-field differently.
                let place = number(entry, gimli::DW_AT_bit_size)
                    .or(number(entry, gimli::DW_AT_data_member_location))
                    .unwrap_or(0);
                let name = hash::of(self.name(entry).unwrap_or("").as_bytes());
                members = hash::combine([members, name, place.into(), self.kind(entry).into()]);
            } else if (is_class || tag == gimli::DW_TAG_namespace) && scope.len() < DEEPEST {
                let is_wanted =
                    |name: &&str| !name.contains(['<', '.']) && *name != "std" && !name.starts_with("__");
                let Some(name) = self.name(entry).filter(is_wanted) else { continue };
                let size = number(entry, gimli::DW_AT_byte_size)
                    .filter(|_| !entry.has_attr(gimli::DW_AT_declaration));
                scope.push(name);
                let members = self.walk(child, scope)?;
                self.layouts.extend(size.map(|size| Layout { name: scope.join("::"), size, members }));
                scope.pop();
            }
        }
        Ok(members)
    }
}

/// None if its debug information is split, compressed or damaged.
pub fn layouts(object: &[u8]) -> Option<Vec<Layout>> {
    use gimli::SectionId::{
        DebugAbbrev, DebugAddr, DebugInfo, DebugLine, DebugLineStr, DebugStr, DebugStrOffsets,
    };
    let file = object::File::parse(object).ok().filter(|file| file.is_little_endian())?;
    if file.section_by_name(DebugInfo.name()).is_none() {
        return Some(Vec::new());
    }
    let load = |id: gimli::SectionId| match id {
        DebugAbbrev | DebugAddr | DebugInfo | DebugLine | DebugLineStr | DebugStr | DebugStrOffsets => {
            relocated(&file, id.name()).ok_or(())
        }
        _ => Ok(Vec::new()),
    };
    let sections = gimli::DwarfSections::load(load).ok()?;
    let dwarf = sections.borrow(|section| EndianSlice::new(section, LittleEndian));
    let unit = dwarf.unit(dwarf.units().next().ok()??).ok().filter(|unit| unit.dwo_id.is_none())?;
    let mut reader = Reader { unit: unit.unit_ref(&dwarf), layouts: Vec::new() };
    reader.walk(unit.entries_tree(None).ok()?.root().ok()?, &mut Vec::new()).ok()?;
    Some(reader.layouts)
}
