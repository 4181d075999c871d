//! Stands in for plugin.c, as an object to link with GCC's.
#![no_std]

mod engine {
    #[inline(always)]
    fn inlined(callee: extern "C" fn()) {
        callee(); // the callback
    }

    #[inline(never)]
    pub fn drive(callee: extern "C" fn()) {
        loop {
            inlined(callee);
        }
    }
}

#[no_mangle]
pub extern "C" fn plugin_call(callee: extern "C" fn()) {
    engine::drive(callee);
}

#[no_mangle]
pub extern "C" fn plugin_nothing() {}
