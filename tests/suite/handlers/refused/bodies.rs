use warpgrain::device;

#[device]
fn macros() {
    let _ = vec![1]; //~ write an array or a `FixedVec`
    let _ = format!("x"); //~ use a `FixedString`
    println!("x"); //~ return the value, or publish it on a topic
    let _ = line!(); //~ write a `#[device]` function instead
}

#[device]
fn configured() {
    #[cfg(test)] //~ put it on the function
    let _ = 1;
}

#[device]
fn iterators(values: [u8; 4]) {
    let _: Vec<_> = values.iter().collect(); //~ push onto a `FixedVec` in a `for` loop
    let _ = values.iter().peekable().count(); //~ write a `for` loop, or use
    let _ = values.iter().filter(|x| **x > 1).enumerate().count(); //~ write `enumerate` before `filter`
    let _ = values.iter().map(|x| *x).step_by(2).count(); //~ write `step_by` before `map`
}

#[device]
fn range_as_value() {
    let _ = (0..3, 1); //~ a range or an iterator is not a value
}

#[device]
fn closure_as_value() {
    let _ = (|x: u8| x, 1); //~ a closure is not a value
}

#[device]
fn waits() {
    let _ = async {}; //~ a turn on a device cannot wait
}

#[device]
fn unchecked(values: [u8; 4]) -> u8 {
    unsafe { *values.get_unchecked(9) } //~ or a helper in CUDA C
}

#[device]
fn address(x: u8) {
    let _ = &raw const x; //~ no raw pointers
}

#[device]
fn message(x: Option<u8>, why: &str) -> u8 {
    x.expect(why) //~ a panic's message is a string literal
}

#[device]
fn nested() {
    fn inner() {} //~ move it outside
}

#[device]
fn stepped(values: [u8; 4]) {
    let mut rest = values.iter(); //~ leave out `mut`, or keep an index instead
}

#[device]
fn named_range(values: [u8; 4]) {
    let rest = 1..; //~ write this range where it is used
}

macro_rules! zero {
    () => { 0 };
}

#[device]
fn macro_as_pattern(x: u8) -> bool {
    matches!(x, zero!()) //~ cannot match this kind of pattern
}

#[device]
fn through_a_variable(x: u8) -> u8 {
    (if x > 0 { macro_as_pattern } else { macro_as_pattern })(x) as u8 //~ call a `#[device]` function by its name
}
